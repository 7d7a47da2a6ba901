"""Steering results in the terminal."""

import pandas as pd

from interp.report.terminal import print_table

_MEANINGS = {
    "too few sentences": "a verdict needs 6 or more",
    "words lost": "word error rose by more than 0.10, so the score can't be trusted",
    "reversed": "the score moved against the push",
    "no effect": "the shift's interval includes zero",
    "not specific": "a control moved the score about as much",
    "steered": "the score moved more than under the control, and the words survived",
}


def print_steering(result: pd.DataFrame) -> None:
    meta = result.attrs
    steered = result[result.condition == "steered"]
    single = len(steered.drop_duplicates(["emotion", "layers", "scales"])) == 1
    print(f"{len(meta['texts'])} sentences; judge: {', '.join(meta['judges'])}; words: {meta['whisper']}\n")
    print_table(_shown(result, single))
    print("\nPitch and its range change in semitones, rate in words a second, loudness in dB.")
    for row in result[(result.failed + result.cut_off + result.invalid_frames) > 0].itertuples():
        print(
            f"{_cell(row.emotion, row.layers, row.scales)}, {row.condition}: of {row.clips} clips, {row.failed} "
            f"had no speech and {row.cut_off} were cut off; {row.invalid_frames} frames were invalid."
        )
    if single:
        for row in steered.itertuples():
            by = f" by {row.judge}" if len(steered) > 1 else ""
            print(f"Verdict{by} for {_cell(row.emotion, row.layers, row.scales)}: {row.verdict}")
            print(f"  ({_MEANINGS[row.verdict]})")
    else:
        print(f"Intervals are {meta['confidence']:.2%} each, which is 95% over all cells together.")
        _print_window(meta)
    for cell in meta["disagreements"]:
        verdicts = "; ".join(f"{judge} says {verdict}" for judge, verdict in cell["verdicts"].items())
        print(f"The judges disagree on {_cell(cell['emotion'], cell['layers'], cell['scales'])}: {verdicts}.")
    print(f"Clips and tables: {meta['out']}")


def _shown(result: pd.DataFrame, single: bool) -> pd.DataFrame:
    moved = result.condition != "baseline"

    def signed(column: str, digits: int) -> pd.Series:
        return result[column].where(moved).map(f"{{:+.{digits}f}}".format, na_action="ignore").astype(object)

    columns = {"judge": result.judge} if result.judge.nunique() > 1 else {}
    if not single:
        columns |= {"emotion": result.emotion, "layer": result.layers, "scale": result.scales}
    columns |= {"condition": result.condition, "score": result.score.map("{:.2f}".format), "shift": signed("shift", 2)}
    columns["95% interval" if single else "interval"] = signed("shift_low", 2) + " to " + signed("shift_high", 2)
    if not single:
        columns["spread"] = result.shift_std.where(moved).map("{:.2f}".format, na_action="ignore")
    columns |= {
        "wer": result.wer.map("{:.2f}".format),
        "pitch": signed("pitch_change", 1),
        "range": signed("pitch_range_change", 1),
        "rate": signed("rate_change", 2),
        "loudness": signed("loudness_change", 1),
    }
    if "similarity" in result:
        columns["same voice"] = result.similarity
    return pd.DataFrame(columns if single else columns | {"verdict": result.verdict})


def _print_window(meta: dict) -> None:
    print("\nWindow (the scales at which the emotion moves and the words survive):")
    for found in meta["window"]:
        print(f"  {found['emotion']} at layer {found['layers']}: {', '.join(found['scales']) or 'none'}")
    if meta["best"]:
        print("Best setting, chosen on half of the sentences and measured on the others:")
    for best in meta["best"]:
        print(
            f"  {_cell(best['emotion'], best['layers'], best['scales'])}: shift {best['shift']:+.2f} "
            f"({best['shift_low']:+.2f} to {best['shift_high']:+.2f}), wer {best['wer']:.2f}, {best['verdict']}"
        )


def _cell(emotion: str, layers: str, scales: str) -> str:
    return f"{emotion} at layer {layers}, scale {scales}" if layers else emotion
