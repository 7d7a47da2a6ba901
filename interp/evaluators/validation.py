"""Test any judge against labelled clips, against changes within a clip, and against damage."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from interp.errors import InterpError
from interp.evaluators import damage
from interp.evaluators.judge import Judge
from interp.evaluators.judges import load_judge
from interp.evaluators.labelled import labelled_table, neutral_sample, warn_of_problems
from interp.evaluators.measures import Row, confusion, label_measures, mean, measure
from interp.evaluators.records import remember_validation
from interp.evaluators.sources import Sounds, all_clips, chunks
from interp.evaluators.voices import mean_voice, other_neutral_clips
from interp.evaluators.windows import TIMELINE_WINDOW
from interp.progress import progress
from interp.speech.audio import RATE, resample, speech_spans
from interp.speech.clip import Clip

MAX_PAIRS, PAIR_REFERENCE = 100, 12
# As shares of the span of all the ratings. A smaller difference is within the raters' own disagreement.
GAP, WIDE_GAP = 0.2, 0.4
LEVELS = {"low": 0, "weak": 0, "normal": 1, "medium": 1, "high": 2, "strong": 2}

Heads = dict[str, list[np.ndarray | None]]


@dataclass(frozen=True)
class Validation:
    """Each table has a `head` column. Intervals are 95%, from resampling speakers.

    `measures` has `measure`, `value`, `low`, `high` and `clips`, and provenance in `attrs`. `confusion` has
    a row for each `label`. `damage` has how far each `score` of neutral clips moved under each `kind`.
    """

    measures: pd.DataFrame
    confusion: pd.DataFrame
    damage: pd.DataFrame


def validate_judge(
    manifest: Sounds,
    judge: str | Path | Judge | None = None,
    *,
    split: str | None = None,
    damage_clips: int = 48,
    seed: int = 0,
    device: str | None = None,
) -> Validation:
    """Measure a judge on clips with an `emotion` label, and `intensity`, `valence` or `level` if given.

    With a `speaker` column, the reference head is measured too. A clip's reference is its speaker's neutral
    clips of other sentences, and never itself.
    """
    table = labelled_table(manifest, split)
    judge = judge if isinstance(judge, Judge) else load_judge(judge, device)
    labels = set(table["emotion"].dropna())
    emotions = [emotion for emotion in judge.emotions if emotion in labels]
    if judge.emotions and not emotions:
        raise InterpError(
            f"The judge '{judge.name}' has none of the labels ({', '.join(sorted(labels))}); "
            f"it knows {', '.join(judge.emotions)}, so relabel the clips or choose another judge."
        )

    parts, problems = [], []
    with progress("Listening", len(table)) as advance:
        for chunk in chunks(table):
            parts.append(judge.listener.features(chunk.clips))
            problems += chunk.problems
            advance(len(chunk.rows))
    left_out = warn_of_problems(table, problems)
    usable = [problem is None for problem in problems]
    table, features = table[usable].reset_index(drop=True), np.concatenate(parts)[usable]

    heads: Heads = {"plain": [None] * len(table)}
    if judge.relative:
        voices = [mean_voice(features[rows]) for rows in other_neutral_clips(table)]
        if any(voice is not None for voice in voices):
            heads = {"reference": voices, **heads}
    scores = {head: _only(head, judge.table(features, voices)) for head, voices in heads.items()}

    rng = np.random.default_rng(seed)
    rows = [{"head": head, **row} for head in heads for row in label_measures(scores[head], table, emotions)]
    moved = list(_damage_test(judge, table, heads, scores, damage_clips, rng))
    rows += [*_direction_test(judge, table, list(heads), rng), *_largest_rises(moved, judge.emotions)]
    measures = pd.DataFrame(rows, columns=["head", "measure", "value", "low", "high", "clips"])
    measures = measures.sort_values("head", ascending=False, kind="stable", ignore_index=True)
    measures.attrs = {
        "judge": judge.name,
        "judge_identity": judge.identity,
        "seed": seed,
        "groups": int(table["group"].nunique()),
        "grouped_by": "speakers" if "speaker" in table else "clips",
        "emotions": emotions,
        "labels_left_out": sorted(labels - set(emotions)),
        "clips_left_out": left_out,
    }
    source = Path(manifest).name if isinstance(manifest, str | Path) else "a table"
    remember_validation(judge.identity, f"{len(table)} clips from {source}", measures)
    counts = {head: confusion(scores[head], table, emotions) for head in heads if emotions}
    return Validation(
        measures,
        pd.concat(counts, names=["head"]).reset_index()
        if counts
        else pd.DataFrame(columns=["head", "label"]),
        pd.DataFrame(moved, columns=["head", "kind", "unseen", "score", "value", "low", "high", "clips"]),
    )


def combined(results: Sequence[Validation]) -> pd.DataFrame:
    """The measures of one judge or several as one table, with all else under `attrs["judges"]`."""
    table = pd.concat([one.measures.assign(judge=one.measures.attrs["judge"]) for one in results])
    details = [
        one.measures.attrs
        | {name: json.loads(getattr(one, name).to_json(orient="records")) for name in ("confusion", "damage")}
        for one in results
    ]
    table.attrs = {"judge": ", ".join(one["judge"] for one in details), "judges": details}
    return table


def _only(head: str, scores: pd.DataFrame) -> pd.DataFrame:
    """Blank the clips that another head scored, for want of a reference."""
    return scores.where(scores["head"] == head)


def _damage_test(
    judge: Judge,
    table: pd.DataFrame,
    heads: Heads,
    clean: dict[str, pd.DataFrame],
    count: int,
    rng: np.random.Generator,
) -> Iterator[Row]:
    """The mean change of each score when neutral clips are damaged. The reference stays clean."""
    chosen = neutral_sample(table, count, rng)
    if chosen.empty:
        return
    clips = all_clips(table.loc[chosen])
    speakers, kinds = table.loc[chosen, "group"].to_numpy(), damage.TRAINED | damage.UNSEEN
    with progress("Damage test", len(kinds)) as advance:
        for kind, spoil in kinds.items():
            features = judge.listener.features([damage.spoiled(clip, spoil, rng) for clip in clips])
            for head, voices in heads.items():
                after = judge.table(features, [voices[n] for n in chosen])
                for name in judge.outputs:
                    change = after[name].to_numpy() - clean[head].loc[chosen, name].to_numpy()
                    if (ok := ~np.isnan(change)).any():
                        found = measure(mean, speakers[ok], change[ok])
                        yield {
                            "head": head,
                            "kind": kind,
                            "unseen": kind in damage.UNSEEN,
                            "score": name,
                            **found,
                        }
            advance(1)


def _largest_rises(moved: list[Row], emotions: tuple[str, ...]) -> Iterator[Row]:
    """The worst cell of the damage test. A rise of neutral is no false emotion, so it doesn't count."""
    worst = {}
    for row in sorted(moved, key=lambda row: row["value"]):
        if row["score"] in emotions and row["score"] != "neutral":
            worst[row["head"], row["unseen"]] = row
    for (_, unseen), row in sorted(worst.items()):
        yield row | {"measure": "damage_rise_unseen" if unseen else "damage_rise"}


def _direction_test(
    judge: Judge, table: pd.DataFrame, heads: list[str], rng: np.random.Generator
) -> Iterator[Row]:
    """How often the timeline's intensity moves the right way across a splice, made in both orders."""

    @cache
    def neutral_voice(group: int) -> np.ndarray | None:
        own = table[(table["group"] == group) & (table["emotion"] == "neutral")].head(PAIR_REFERENCE)
        return mean_voice(map(judge.listener.mean_moment, all_clips(own)))

    for name, pairs in _pairs(table).items():
        found = []
        chosen = pairs.sample(frac=1, random_state=rng).head(MAX_PAIRS)
        with progress("Spliced pairs", len(chosen)) as advance:
            for group, *rows, gap in chosen.itertuples(index=False):
                weak, strong = map(_speech, all_clips(table.loc[rows]))
                voices = {head: neutral_voice(group) if head == "reference" else None for head in heads}
                for first, second, sign in ((weak, strong, 1), (strong, weak, -1)):
                    found += [
                        (head, group, gap, sign * rise > 0)
                        for head, rise in _rises(judge, first, second, voices)
                    ]
                advance(1)
        outcomes = pd.DataFrame(found, columns=["head", "group", "gap", "right"])
        subsets = {name: outcomes} | (
            {"rated_wide": outcomes[outcomes["gap"] > WIDE_GAP]} if name == "rated" else {}
        )
        for label, subset in subsets.items():
            for head, own in subset.groupby("head"):
                right = measure(mean, own["group"].to_numpy(), own["right"].to_numpy())
                yield {"head": head, "measure": f"direction_{label}", **right}


def _rises(
    judge: Judge, first: np.ndarray, second: np.ndarray, voices: dict[str, np.ndarray | None]
) -> Iterator[tuple[str, float]]:
    """For each head, the mean intensity after the splice less that before it.

    Windows that straddle the splice have no right answer, so they count only where a side has no others.
    """
    times, features = judge.listener.moments(Clip(np.concatenate([first, second]), RATE))
    heard = ~np.isnan(features[:, 0])
    if not heard.any():
        return
    times, features = times[heard], features[heard]
    splice, half = len(first) / RATE, TIMELINE_WINDOW / 2
    before, after = times <= max(splice - half, times[0]), times >= min(splice + half, times[-1])
    for head, voice in voices.items():
        intensity = _only(head, judge.table(features, [voice] * len(times)))["intensity"]
        if intensity.notna().any():
            yield head, intensity[after].mean() - intensity[before].mean()


def _pairs(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The weakest and strongest clip of each speaker and emotion, by rating and by the level asked for."""
    strengths = {}
    if "intensity" in table:
        strengths["rated"] = table["intensity"]
    if "level" in table:
        level = table["level"]
        strengths["asked"] = level if level.dtype.kind in "fi" else level.astype(str).str.lower().map(LEVELS)
    pairs = {}
    for name, strength in strengths.items():
        known = strength[strength.notna() & (table["emotion"] != "neutral")]
        own = known.groupby([table[key][known.index] for key in ("group", "emotion")])
        gap = (own.max() - own.min()) / (known.max() - known.min())
        found = pd.DataFrame({"weak": own.idxmin(), "strong": own.idxmax(), "gap": gap})
        pairs[name] = found[gap > GAP].reset_index("group")
    return pairs


def _speech(clip: Clip) -> np.ndarray:
    """The speech without its pauses, at a fixed level, so that loudness can't give the answer away."""
    audio = resample(clip.audio, clip.rate, RATE)
    spans = (speech_spans(audio, RATE) * RATE).astype(int)
    audio = np.concatenate([audio[start:end] for start, end in spans])
    return audio * np.float32(0.05 / damage.rms(audio))
