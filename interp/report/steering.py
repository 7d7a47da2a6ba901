"""Steering results as people read them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from interp.report.terminal import print_table

_TROUBLES = ["failed", "cut_off", "invalid_frames"]
_MEANINGS = {
    "too few sentences": "a verdict needs 6 or more",
    "words lost": "word error rose by more than 0.10, so the score can't be trusted",
    "reversed": "the score moved against the push",
    "no effect": "the shift's interval includes zero",
    "not specific": "a control moved the score about as much",
    "steered": "the score moved more than under the control, and the words survived",
}


def print_steering(result: pd.DataFrame) -> None:
    meta, count = result.attrs, len(result.attrs["texts"])
    print(
        f"{count} sentence{'s' * (count > 1)}; judge: {', '.join(meta['judges'])}; words: {meta['whisper']}\n"
    )
    print_table(shown(result))
    print("\nPitch and its range change in semitones, rate in words a second, loudness in dB.")
    print(*notes(result), sep="\n")
    print(f"Listen: {Path(meta['out'], 'report.html')}")


def is_single(result: pd.DataFrame) -> bool:
    return len(result[result.condition == "steered"].drop_duplicates(["emotion", "layers", "scales"])) == 1


def notes(result: pd.DataFrame) -> list[str]:
    """What the table comes to: the verdict or the window, and any trouble."""
    meta, steered = result.attrs, result[result.condition == "steered"]
    lines = []
    if result[_TROUBLES].any(axis=None):
        lines.append(
            "Clips that failed (no speech: score 0) or were cut off at the length cap count in all figures."
        )
    if is_single(result):
        for row in steered.itertuples():
            by = f" by {row.judge}" if len(steered) > 1 else ""
            lines.append(f"Verdict{by} for {_cell(row.emotion, row.layers, row.scales)}: {row.verdict}")
            lines.append(f"  ({_MEANINGS[row.verdict]})")
    else:
        lines = [*_window(meta), *lines]
    for cell in meta["disagreements"]:
        verdicts = "; ".join(f"{judge} says {verdict}" for judge, verdict in cell["verdicts"].items())
        lines.append(
            f"The judges disagree on {_cell(cell['emotion'], cell['layers'], cell['scales'])}: {verdicts}."
        )
    return lines


def shown(result: pd.DataFrame) -> pd.DataFrame:
    """The columns that people read, as text."""
    moved, single = result.condition != "baseline", is_single(result)

    def signed(column: str, digits: int) -> pd.Series:
        return result[column].where(moved).map(f"{{:+z.{digits}f}}".format, na_action="ignore").astype(object)

    columns = {"judge": result.judge} if result.judge.nunique() > 1 else {}
    if not single:
        columns |= {"emotion": result.emotion, "layer": result.layers, "scale": result.scales}
    columns |= {
        "condition": result.condition,
        "score": result.score.map("{:.2f}".format),
        "shift": signed("shift", 2),
    }
    columns["95% interval" if single else "interval"] = (
        signed("shift_low", 2) + " to " + signed("shift_high", 2)
    )
    if not single:
        columns["spread"] = result.shift_std.where(moved).map("{:.2f}".format, na_action="ignore")
    columns |= {
        "wer": result.wer.map("{:.2f}".format, na_action="ignore"),
        "pitch": signed("pitch_change", 1),
        "range": signed("pitch_range_change", 1),
        "rate": signed("rate_change", 2),
        "loudness": signed("loudness_change", 1),
    }
    columns |= {name.replace("_", " "): result[name] for name in _TROUBLES if result[name].any()}
    if "similarity" in result:
        columns["same voice"] = result.similarity
    return pd.DataFrame(columns if single else columns | {"verdict": result.verdict})


def _window(meta: dict[Any, Any]) -> Iterator[str]:
    yield f"Intervals are {meta['confidence']:.2%} each, which is 95% over all cells together."
    yield "Window (the scales at which the emotion moves and the words survive):"
    for found in meta["window"]:
        yield f"  {found['emotion']} at layer {found['layers']}: {', '.join(found['scales']) or 'none'}"
    if meta["best"]:
        yield "Best setting, chosen on half of the sentences and measured on the others:"
    for best in meta["best"]:
        interval = (
            "" if pd.isna(best["shift_low"]) else " ({shift_low:+.2f} to {shift_high:+.2f})".format(**best)
        )
        cell = _cell(best["emotion"], best["layers"], best["scales"])
        yield f"  {cell}: shift {best['shift']:+.2f}{interval}, {best['verdict']}"


def _cell(emotion: str, layers: str, scales: str) -> str:
    return f"{emotion} at layer {layers}, scale {scales}" if layers else emotion
