"""The headline figures of the emotion studies, beside those that the paper reports for Orpheus-3B."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from interp.studies.emotion.bench import Bench

# What it is, the measured value, its control, the control's value, and the paper's value.
_Figure = tuple[str, Any, str, Any, float | None]
_DIFFERENCES = {
    "sweep": "another judge, which knows the voice; 12 sentences",
    "probe": "speech frames only; whole clips held out; penalty tuned",
    "separability": "phones from forced alignment; eraser fitted on training clips; one frame a clip",
    "override": "other sentences; another judge",
    "arcs": "other stories, labels and judge; correlations over sentences; out-of-fold reads in training",
}


def figures(results: Mapping[str, pd.DataFrame], bench: Bench) -> pd.DataFrame:
    parts = {"sweep": _sweep, "probe": _probe, "separability": _separability, "override": _override}
    parts |= {"arcs": _arcs, "delivery": _delivery, "depth": _depth}
    rows = [
        (name, *figure, _DIFFERENCES.get(name, "not in the paper"))
        for name, result in results.items()
        for figure in parts[name](result, bench)
    ]
    columns = ["study", "figure", "measured", "control", "control_value", "paper", "method_differs"]
    return pd.DataFrame(rows, columns=columns).astype(
        dict.fromkeys(["measured", "control_value", "paper"], float)
    )


def _row(table: Any, **where: object) -> Mapping[str, Any]:
    """The first row that matches. What it lacks, or all of it if there is none, is NaN."""
    rows = table.to_dict("records") if isinstance(table, pd.DataFrame) else table
    return _Cells(next((row for row in rows if all(row[key] == value for key, value in where.items())), {}))


class _Cells(dict[str, Any]):
    def __missing__(self, key: str) -> float:
        return np.nan


def _sweep(result: pd.DataFrame, bench: Bench) -> Iterator[_Figure]:
    as_in_paper = (bench.layer, bench.scale) == (18, 0.25)
    for emotion in result.emotion.unique():
        plain, sad = _row(result, emotion=emotion, condition="baseline"), emotion == "sad"
        yield f"{emotion} score, unsteered", plain["score"], "", None, 0.0001 if sad else None
        for scale in result.scale[result.condition == "steered"].unique():
            own, random = (
                _row(result, emotion=emotion, scale=scale, condition=c) for c in ("steered", "random")
            )
            paper = 0.5002 if sad and as_in_paper and scale == bench.scale else None
            yield (
                f"{emotion} score at {scale:g} ({own['verdict']})",
                own["score"],
                "random push",
                random["score"],
                paper,
            )


def _probe(result: pd.DataFrame, bench: Bench) -> Iterator[_Figure]:
    early, middle = (_row(result, layer=bench.same_depth(layer)) for layer in (7, 14))
    for row, paper in ((early, 0.7306), (middle, 0.7436)):
        yield (
            f"intensity R² at layer {row['layer']}",
            row["r2"],
            "pitch and loudness",
            row["r2_prosody"],
            paper,
        )
    yield "R² with labels shuffled", early["r2_shuffled_labels"], "", None, -0.2842
    yield "R² with states shuffled", early["r2_shuffled_states"], "", None, -0.2784


def _separability(result: pd.DataFrame, bench: Bench) -> Iterator[_Figure]:
    before, after = (_row(result, erased=name) for name in ("none", "phones"))
    yield "intensity R² with phones erased", after["r2"], "nothing erased", before["r2"], None
    yield "variance in the phone subspace", after["variance_removed"], "", None, 0.684
    yield (
        "% of the reader in that subspace",
        100 * after["share"],
        "random",
        100 * after["share_chance"],
        0.376,
    )
    yield "dimension before erasure", before["twonn"], "", None, 14.26
    yield "dimension after erasure", after["twonn"], "", None, 19.98


def _override(result: pd.DataFrame, bench: Bench) -> Iterator[_Figure]:
    voiced = result.attrs["tables"]["unsteered"]
    for words, count in (("happy", 19), ("sad", 22), ("angry", 8)):
        yield (
            f"{words} sentences voiced {words}",
            _row(voiced, words=words)["as_written"],
            "",
            None,
            count / 24,
        )
    yield (
        "angry sentences voiced sad",
        _row(result, words="angry", toward="sad")["unsteered"],
        "",
        None,
        7 / 24,
    )
    for row in map(_Cells, result.to_dict("records")):
        name = "net flips, {words} to {toward} ({verdict})".format_map(row)
        yield name, row["net"], "random push", row["net_random"], None


def _arcs(result: pd.DataFrame, bench: Bench) -> Iterator[_Figure]:
    tables = result.attrs["tables"]
    for pair, reported in {
        "read-story": (0.5684, 0.5985, None),
        "audio-story": (0.1723, 0.1310, 0.0004),
        "read-audio": (0.1682, 0.1329, None),
    }.items():
        for shape, paper in zip(("rising", "falling", "turning"), reported, strict=True):
            if row := _row(result, pair=pair, shape=shape):
                yield f"{pair} r, {shape}", row["r"], "other stories", row["r_other"], paper
        row = _row(result, pair=pair, shape="all")
        name = f"{pair} r detrended ({row['verdict']})"
        yield name, row["r_detrended"], "other stories", row["r_other_detrended"], None
    ordered, shuffled = (row["r"] for row in tables["smoothness"])
    yield "lag-one autocorrelation", ordered, "shuffled in time", shuffled, 0.7652
    for target, paper in (("intensity", 0.0938), ("valence", -0.0933), ("happy", 0.5406)):
        if (row := _row(tables["readers"], target=target)) and row["level"]:
            yield f"{target} R² by {row['level']}", row["r2"], "text alone", row["r2_text"], paper
    training, held_out = (
        _row(tables["jumps"], read="intensity", stories=s) for s in ("training", "held out")
    )
    yield "p of the jump at turns, training", training["p"], "", None, 0.0023
    yield "jump at turns, held out", held_out["jump"], "", None, -0.0415
    yield "p of the jump at turns, held out", held_out["p"], "", None, 0.6952
    for emotion, paper in (("sad", 0.1324), ("happy", -0.0064), ("fear", -0.0218), ("surprise", 0.0373)):
        if row := _row(tables.get("steering", []), emotion=emotion):
            yield (
                f"narration shift, {emotion} ({row['verdict']})",
                row["shift"],
                "random push",
                row["shift_random"],
                paper,
            )
    if row := _row(tables.get("steering", []), emotion="sad"):
        yield "narration word error, sad", row["wer"], "unsteered", row["wer_unsteered"], 0.2843


def _delivery(result: pd.DataFrame, bench: Bench) -> Iterator[_Figure]:
    row, tables = _row(result, layer=bench.layer), result.attrs["tables"]
    yield f"delivery accuracy at layer {bench.layer}", row["accuracy"], "words alone", row["floor"], None
    for better in map(_Cells, tables["better"]):
        row = _row(tables["angles"], emotion=better["emotion"], layer=bench.layer)
        yield f"degrees between the {row['emotion']} directions", row["angle"], "chance", row["chance"], None
        name = "{emotion} shift, delivery less words (better: {better})".format_map(better)
        yield name, better["delivery_less_words"], "", None, None


def _depth(result: pd.DataFrame, bench: Bench) -> Iterator[_Figure]:
    tables = result.attrs["tables"]
    for found in tables["diagnosis"]:
        row = _row(tables["survival"], emotion=found["emotion"], layer=bench.speaker.layers)
        name = "{emotion} dose left at the head ({verdict})".format(**found)
        yield name, row["along_direction"], "random push", row["along_direction_random"], None
