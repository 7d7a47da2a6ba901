"""Story tables: a row a sentence, with what the story calls for there."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from interp.emotions import EMOTIONS, canonical
from interp.errors import InterpError
from interp.evaluators.judge import NEGATIVE
from interp.files import ASSETS, digest
from interp.manifest import read_table
from interp.probes.splits import FEWEST_GROUPS
from interp.speech.text import spoken_words

BUNDLED = ASSETS / "stories.csv"
FELT = EMOTIONS[1:]
LONGEST = 600  # characters, which take about 40 s
FEWEST_SENTENCES = 4
_HELD_OUT = {"train": False, "training": False, "test": True, "held-out": True, "held out": True}
_YES = {
    "1": True,
    "1.0": True,
    "true": True,
    "yes": True,
    "0": False,
    "0.0": False,
    "false": False,
    "no": False,
}


def read_stories(source: str | Path | None, most: int | None = None, seed: int = 0) -> pd.DataFrame:
    """At most `most` stories, spread evenly over splits and shapes. A long one is cut into passages.

    The columns are `story`, `whole` (what it was cut from), `text`, `shape`, `held_out`, `turn`, `intensity`,
    and those of `valence` and the emotions that the table gives or implies.
    """
    path, rng = source or BUNDLED, np.random.default_rng(seed)
    given = read_table(path, ["story", "text"])
    if "sentence" in given:
        given = given.iloc[np.argsort(_numbers(given, "sentence", path), kind="stable")]
    table = _labels(given, path).assign(whole=given.story.astype(str), text=given.text.astype(str))
    table["held_out"] = _held_out(given, path, rng)
    if "turn" in given:
        table["turn"] = _coded(given, "turn", _YES, path, missing="no")
    if "shape" in given:
        table["shape"] = given["shape"].astype("str").str.strip().str.lower().fillna("other")

    passages = [
        passage.assign(story=whole if len(passage) == len(own) else f"{whole} ({number})")
        for whole, own in table.groupby("whole", sort=False)
        for number, passage in enumerate(_passages(own), 1)
    ]
    usable = [p for p in passages if len(p) >= FEWEST_SENTENCES and p.intensity.nunique() > 1]
    shuffled = [_shaped(usable[n]) for n in rng.permutation(len(usable))]
    kinds = pd.Series([f"{p.held_out.iloc[0]} {p['shape'].iloc[0]}" for p in shuffled], dtype="str")
    places = (kinds.groupby(kinds).cumcount() + 0.5) / kinds.map(kinds.value_counts())
    ordered = [shuffled[n] for n in places.sort_values(kind="stable").index]
    chosen = ordered[:most]
    training = {p.whole.iloc[0] for p in chosen if not p.held_out.iloc[0]}
    if len(training) < FEWEST_GROUPS or not any(p.held_out.iloc[0] for p in chosen):
        raise InterpError(
            f"Arcs take {FEWEST_GROUPS} training stories and one held out, each with {FEWEST_SENTENCES} "
            f"sentences of varied intensity in {LONGEST} characters; {len(chosen)} stories are too few."
        )
    stories = pd.concat(chosen, ignore_index=True)
    stories["text"] = stories.text.str.split().str.join(" ")
    stories.attrs = {"stories_usable": len(usable), "stories_left_out": len(passages) - len(usable)}
    stories.attrs["order"] = digest([list(passage.text) for passage in ordered])  # whatever `most` is
    return stories


def _labels(given: pd.DataFrame, path: str | Path) -> pd.DataFrame:
    """Numbers where there are some. Columns that name an emotion are votes, weighted by `intensity`."""
    numeric = {canonical(name): name for name in given if canonical(name) in (*FELT, "intensity", "valence")}
    labels = pd.DataFrame({key: _numbers(given, name, path) for key, name in numeric.items()}, given.index)
    votes = given.filter(regex=r"^emotion($|[ _\d])").astype("str").map(canonical, na_action="ignore")
    if votes.shape[1]:
        if unknown := set(votes.stack().dropna()) - set(EMOTIONS):
            raise InterpError(f"{path} has the emotion '{min(unknown)}'; use {', '.join(EMOTIONS)}.")
        if (voters := votes.notna().sum(axis=1)).eq(0).any():
            raise InterpError(f"{path} gives no emotion for '{given.text[voters.idxmin()]}'; fill it in.")
        shares = {name: (votes == name).sum(axis=1) / voters * labels.get("intensity", 1) for name in FELT}
        labels = pd.DataFrame(shares | dict(labels.items()))
    felt = labels.filter(FELT)
    if "intensity" not in labels:
        if felt.columns.empty:
            raise InterpError(
                f"{path} has no labels; add a column emotion, intensity, or one for each emotion."
            )
        labels["intensity"] = felt.sum(axis=1)
    if "valence" not in labels and not felt.columns.empty:
        labels["valence"] = felt.get("happy", 0) - felt.filter(NEGATIVE).sum(axis=1)
    return labels


def _numbers(given: pd.DataFrame, name: str, path: str | Path) -> pd.Series:
    values = pd.to_numeric(given[name], errors="coerce").astype(float)
    if len(bad := given.text[~np.isfinite(values)]):
        raise InterpError(f"{path} has no number under {name} for '{bad.iloc[0]}'; fill it in.")
    return values


def _coded(
    given: pd.DataFrame, name: str, codes: dict[str, bool], path: str | Path, missing: str = ""
) -> pd.Series:
    written = given[name].astype("str").fillna(missing).str.strip().str.lower()
    if unknown := set(written) - set(codes):
        first, *_, last = codes
        raise InterpError(f"{path} has '{min(unknown)}' under {name}; write {first} or {last}.")
    return written.map(codes).astype(bool)


def _held_out(given: pd.DataFrame, path: str | Path, rng: np.random.Generator) -> pd.Series:
    """A third of the whole stories, unless the table has its own split."""
    if "split" not in given:
        return given.story.isin(rng.permutation(sorted(set(given.story)))[::3])
    held_out = _coded(given, "split", _HELD_OUT, path)
    if (sides := held_out.groupby(given.story).nunique()).max() > 1:
        raise InterpError(f"{path} puts the story '{sides.idxmax()}' in both splits; give it one.")
    return held_out


def _passages(story: pd.DataFrame) -> Iterator[pd.DataFrame]:
    story = story[[bool(spoken_words(text)) for text in story.text]]
    start = length = 0
    for end, text in enumerate(story.text):
        if length + len(text) > LONGEST and end > start:
            yield story.iloc[start:end]
            start, length = end, 0
        length += len(text) + 1
    yield story.iloc[start:]


def _shaped(story: pd.DataFrame) -> pd.DataFrame:
    """Where the table doesn't say: a turn reverses the last valence, and intensity gives the other shapes."""
    if "turn" not in story:
        sign = np.sign(story.get("valence", story.intensity * 0))
        story = story.assign(turn=sign * sign.where(sign != 0).ffill().shift() < 0)
    if "shape" in story:
        return story
    slope = np.corrcoef(story.intensity, np.arange(len(story)))[0, 1]
    trend = "rising" if slope > 0.5 else "falling" if slope < -0.5 else "other"
    return story.assign(shape="turning" if story.turn.any() else trend)
