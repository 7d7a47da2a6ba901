"""From scored clips to shifts, verdicts, the window and the best setting."""

from typing import Any

import pandas as pd

from interp.stats import t_interval
from interp.steering.verdict import MOST_WORDS_LOST, confidence, verdict

CELL = ["judge", "emotion", "layers", "scales"]
CHANGES = ("pitch", "pitch_range", "rate", "loudness")
_TWIN = ["judge", "emotion", "voice", "seed", "sentence"]


def summarise(clips: pd.DataFrame) -> pd.DataFrame:
    """A row for each cell and condition. A sentence's voices and seeds are averaged first."""
    measures = ["score", "wer", *CHANGES]
    baseline = clips[clips.condition == "baseline"].set_index(_TWIN)[measures]
    clips = clips.join(baseline.add_suffix("_before"), on=_TWIN)
    clips = clips.assign(**{f"{name}_change": clips[name] - clips[f"{name}_before"] for name in measures})
    cells = len(clips[clips.condition == "steered"].drop_duplicates(CELL[1:]))

    rows = []
    for _, cell in clips.groupby(CELL, sort=False):
        changes = {
            condition: group.groupby("sentence")[[f"{name}_change" for name in measures]].mean()
            for condition, group in cell.groupby("condition", sort=False)
        }
        for condition, change in changes.items():
            row = _describe(cell[cell.condition == condition], change, confidence(cells))
            if condition == "steered":
                controls = [
                    other.score_change.to_numpy() for name, other in changes.items() if name != condition
                ]
                shifts = change.score_change.to_numpy()
                row["verdict"] = verdict(shifts, controls, row["wer_change"], row["scale"], cells)
            rows.append(row)
    return pd.DataFrame(rows).astype({"layer": "Int64"})


def _describe(clips: pd.DataFrame, change: pd.DataFrame, level: float) -> dict[str, Any]:
    shift = t_interval(change.score_change, level)
    row = clips.iloc[0][["emotion", "layer", "scale", "condition", "layers", "scales", "judge"]].to_dict()
    row |= {
        "score": clips.score.mean(),
        "shift": shift.value,
        "shift_low": shift.low,
        "shift_high": shift.high,
    }
    row |= {f"shift_{name}": change.score_change.agg(name) for name in ("std", "min", "max")}
    row["wer"] = clips.wer.mean()
    for name in ("wer", *CHANGES):
        moved = t_interval(change[f"{name}_change"].dropna(), level)
        row |= {
            f"{name}_change": moved.value,
            f"{name}_change_low": moved.low,
            f"{name}_change_high": moved.high,
        }
    if "similarity" in clips:
        row["similarity"] = clips.similarity.mean()
    return row | {
        "clips": len(clips),
        "failed": int(clips.failed.sum()),
        "cut_off": int((clips.stop == "length").sum()),
        "invalid_frames": int(clips.invalid_frames.sum()),
        "verdict": None,
    }


def findings(clips: pd.DataFrame, summary: pd.DataFrame) -> dict[str, Any]:
    """The `window` and the `best` setting by the first judge, and the cells where judges disagree."""
    steered = summary[summary.condition == "steered"]
    first = steered[steered.judge == steered.judge.iloc[0]]
    window = [
        {"emotion": emotion, "layers": layers, "scales": list(group.scales[group.verdict == "steered"])}
        for (emotion, layers), group in first.groupby(["emotion", "layers"], sort=False)
    ]
    disagreements = [
        dict(zip(CELL[1:], cell, strict=True))
        | {"verdicts": dict(zip(group.judge, group.verdict, strict=True))}
        for cell, group in steered.groupby(CELL[1:], sort=False)
        if group.verdict.nunique() > 1
    ]
    own = clips[clips.judge == steered.judge.iloc[0]]
    best = [found for _, group in own.groupby("emotion", sort=False) if (found := _best(group))]
    return {
        "confidence": confidence(len(first)),
        "window": window,
        "best": best,
        "disagreements": disagreements,
    }


def _best(clips: pd.DataFrame) -> dict[str, Any] | None:
    """The dose that beats its controls most on the even sentences, and its figures on the odd ones."""
    if clips.sentence.nunique() < 2 or len(clips[clips.condition == "steered"].drop_duplicates(CELL)) < 2:
        return None
    margins = {}
    for (layers, scales), cell in summarise(clips[clips.sentence % 2 == 0]).groupby(CELL[2:], sort=False):
        own = cell.iloc[0]
        if own.condition == "steered" and not own.wer_change > MOST_WORDS_LOST:
            shifts = cell["shift"] * (-1 if own.scale < 0 else 1)
            margins[layers, scales] = shifts.iloc[0] - max([0, *shifts.iloc[1:]])
    if not margins:
        return None
    layers, scales = max(margins, key=margins.__getitem__)
    chosen = (clips.condition == "baseline") | ((clips.layers == layers) & (clips.scales == scales))
    held_out = summarise(clips[chosen & (clips.sentence % 2 == 1)]).query("condition == 'steered'")
    keys = ["emotion", "layers", "scales", "shift", "shift_low", "shift_high", "wer", "verdict"]
    return held_out[keys].to_dict("records")[0] | {"sentences": clips.sentence.nunique() // 2}
