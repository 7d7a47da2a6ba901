"""Does a speaker follow a story's emotional arc inside, and does its voice?"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from interp.activations.store import Store, write_table
from interp.errors import InterpError
from interp.files import digest
from interp.models import texts
from interp.models.speaker import Speaker
from interp.probes.splits import FEWEST_GROUPS
from interp.report.listening import SENTENCES
from interp.runs import Run
from interp.studies.dosing.plan import Take
from interp.studies.emotion import narration, story_readers, tracking
from interp.studies.emotion.bench import NOT_SCORED, Bench, Options, bounded
from interp.studies.emotion.doses import dose_table
from interp.studies.emotion.stories import FELT, read_stories

EMOTIONS = ("sad", "happy", "fear", "surprise")
_SIZES = {False: (126, 12, 100), True: (9, 1, 20)}  # by `quick`: stories, those steered, shuffles
_DIMENSIONS = ("intensity", "valence")


def study_arcs(
    model: Speaker | str | None = None,
    stories: str | Path | None = None,
    *,
    count: int | None = None,
    steered: int | None = None,
    emotions: str | Sequence[str] = EMOTIONS,
    text_model: str = texts.DEFAULT,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """A row for each `pair` of series and each shape of story, with their correlation on held-out stories.

    `count` stories of the table are narrated, and `steered` of the held-out ones are also pushed toward each
    of `emotions`. More of either can be added to a run.
    `attrs["tables"]` has `smoothness`, `layers`, `readers`, `stories`, `jumps` and `steering`.
    """
    bench = Bench(model, **options)
    most, some, shuffles = _SIZES[bench.quick]
    if min(1 if count is None else count - 1, steered or 0) < 0:
        raise InterpError("The numbers of stories can't be negative, and at least one must be narrated.")
    sentences, targets = read_stories(stories, count or most, bench.seed), bench.targets(emotions)
    embedder = texts.load_text_model(text_model, str(bench.speaker.device))
    whole = sentences.groupby("story", sort=False).agg(
        text=("text", " ".join), held_out=("held_out", "first")
    )
    narrations = list(whole.text)
    plain = bench.takes(targets[:1], narrations, dosed=False)
    pushed = np.flatnonzero(whole.held_out)[: some if steered is None else steered]
    scored = [target for target in targets if target.emotion in bench.heard]
    dosed = [take for take in bench.takes(scored, narrations) if take.sentence in pushed]

    key = [digest(sentences.to_json()), [target.name for target in targets], len(pushed), text_model]
    with bench.open("arcs", [sentences.attrs.pop("order")], key) as run:
        panel, embeddings = bench.panel, embedder.embed(list(sentences.text))
        bench.speak(run, [*plain, *dosed])
        facts = {"stories_from": str(stories or "bundled (model-labelled)"), **sentences.attrs}
        sentences = narration.listen(bench, run, sentences, plain)
        store, frames = narration.frames_of(bench, run, sentences, plain)
        sentences, tables = _read(store, frames, sentences, embeddings, shuffles, bench.seed)
        write_table(run.folder / SENTENCES, sentences)

        held_out = sentences[sentences.held_out]
        series = {"wanted": "intensity", "read": "read_intensity", "audio": "heard_intensity"}
        named = {name: held_out[column] for name, column in series.items()}
        result = tracking.pair_table(held_out.assign(**named, from_text=held_out.text_intensity))
        clips = panel.table(run, dosed) if dosed else None
        if len(pushed):
            tables["steering"] = dose_table(clips, [target.name for target in targets])
        facts |= _counts(run, sentences, plain) | {"text_model": embedder.name}
        return bench.finish(run, "arcs", result, tables, facts, clips)


def _read(
    store: Store,
    frames: pd.DataFrame,
    sentences: pd.DataFrame,
    embeddings: np.ndarray,
    shuffles: int,
    seed: int,
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """The sentences with each target's `read_*` and `text_*`, and the tables that follow from those."""
    sentences = sentences.assign(time=sentences.start)
    spoken = sentences.loc[np.unique(frames.sentence)]
    if spoken.whole[~spoken.held_out].nunique() < FEWEST_GROUPS or not spoken.held_out.any():
        raise InterpError("Too few narrations hold any speech; check the speaker with `interp check`.")
    rows = sentences.loc[frames.sentence].assign(time=frames.time.to_numpy())
    by_frame = {layer: store.layer(layer, frames.index.to_numpy()) for layer in store.layers}
    by_sentence = story_readers.sentence_states(store, frames)

    curves, tables = [], {}
    readers: list[dict[str, Any]] = []
    for target in sentences.columns.intersection([*_DIMENSIONS, *FELT], sort=False):
        framewise = target in _DIMENSIONS
        layers, own = (by_frame, rows) if framewise else (by_sentence, spoken)
        read = story_readers.read_target(layers, own, target, shuffles * framewise, seed)
        text = story_readers.read_target({0: embeddings}, sentences, target, 0, seed)
        if read is None or text is None:
            readers.append({"target": target})
            continue
        sentences[f"read_{target}"] = pd.Series(read.values, own.index).groupby(level=0).mean()
        sentences[f"text_{target}"] = text.values
        from_text = story_readers.held_out_scores(text.values[own.index], own, target, seed)["r2"]
        readers.append(
            {"target": target, "level": "frame" if framewise else "sentence", "layer": read.layer}
            | story_readers.held_out_scores(read.values, own, target, seed)
            | {"r2_text": from_text}
        )
        if framewise:
            curves.append(read.curve.assign(target=target))
        if target == "intensity":
            running = rows.assign(read=read.values)
            reads = [own.read.to_numpy() for _, own in running[running.held_out].groupby("story")]
            tables["smoothness"] = tracking.smoothness(reads, seed)
            sentences = sentences.join(
                running.groupby(level=0)[["time", "read"]].agg(list).add_prefix("frame_")
            )
    if "smoothness" not in tables:
        raise InterpError(
            "The intensity never varies in what was spoken of the training stories; give others."
        )

    each = _per_story(sentences[sentences.held_out], [row["target"] for row in readers if "layer" in row])
    tables["layers"] = pd.concat(curves).set_index("target").reset_index()
    tables["readers"] = pd.DataFrame([row | _tracked(each, sentences, row["target"]) for row in readers])
    tables["stories"] = each
    tables["jumps"] = pd.DataFrame(
        {"read": target, "stories": name}
        | tracking.jump(sentences[sentences.held_out == held_out], f"read_{target}", seed)
        for target in _DIMENSIONS
        if f"read_{target}" in sentences
        for name, held_out in (("training", False), ("held out", True))
    )
    return sentences, tables


def _per_story(sentences: pd.DataFrame, targets: Sequence[str]) -> pd.DataFrame:
    """Like against like: one correlation with the story, for the read, the voice and the text alone."""
    series = {"r_read": "read", "r_voice": "heard", "r_text": "text"}
    rows = [
        {"story": story, "target": target}
        | {
            name: tracking.correlation(own[f"{prefix}_{target}"], own[target])
            for name, prefix in series.items()
            if f"{prefix}_{target}" in own
        }
        for story, own in sentences.groupby("story", sort=False)
        for target in targets
        if own[target].nunique() > 1
    ]
    return pd.DataFrame(rows, columns=["story", "target", *series])


def _tracked(each: pd.DataFrame, sentences: pd.DataFrame, target: str) -> dict[str, Any]:
    own = each[each.target == target]
    row: dict[str, Any] = {"stories": len(own)}
    for name in ("r_read", "r_voice"):
        row |= bounded(name, tracking.mean_r(own[name]))
    note = "" if f"heard_{target}" in sentences else f"voice {NOT_SCORED}"
    return row | {
        "r_text": own.r_text.mean(),
        "note": note if f"read_{target}" in sentences else "not in training",
    }


def _counts(run: Run, sentences: pd.DataFrame, takes: Sequence[Take]) -> dict[str, Any]:
    stories, made = sentences.drop_duplicates("story"), [run.record(f"clips/{take.name}") for take in takes]
    return {
        "stories": len(stories),
        "held_out": int(stories.held_out.sum()),
        "unaligned": int((~stories.aligned).sum()),
        "cut_off": sum(record["stop"] != "end" for record in made),
        "mean_seconds": round(float(np.mean([record["seconds"] for record in made]))),
    }
