"""The fusion study on the terminal, in plots and on the page."""

from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from interp.report.look import BLUE, GREY, ORANGE, STYLE, save
from interp.report.terminal import cells, print_table

_SPOILT = {
    "true": "its own",
    "zeroed": "zeros",
    "shuffled": "shuffled in time",
    "other": "another utterance's",
}
_UNLEARNT = 0.9  # a word error above this says that training never took hold


def print_fusion(result: pd.DataFrame) -> None:
    print_table(_conditions(result))
    print("\nLearned, given other inputs with no retraining:")
    print_table(_inputs(result))
    print("", *notes(result), f"Report, plot and transcripts: {result.attrs['out']}", sep="\n")


def content(folder: Path, result: pd.DataFrame) -> dict[str, Any]:
    meta = result.attrs
    plot_fusion(result, folder / "fusion")
    more = {
        "Learned, given other inputs with no retraining": _inputs(result),
        "Data": pd.DataFrame(meta["data"]),
        "The prosody encoder on test clips": pd.DataFrame(meta["prosody"]),
        "Clips with problems": pd.DataFrame(meta["problems"]),
    }
    tables = {title: cells(table) for title, table in more.items() if len(table)}
    return {"table": cells(_conditions(result)), "notes": notes(result), "tables": tables}


def notes(result: pd.DataFrame) -> list[str]:
    """What each corpus shows, and what limits it."""
    meta, lines = result.attrs, []
    for corpus, rows in result.groupby("corpus", sort=False):
        found = rows.set_index("condition")
        if found["wer"].min() > _UNLEARNT:
            lines.append(f"{corpus}: no recogniser has learnt to transcribe yet; give more epochs or clips.")
        else:
            lines.append(
                f"{corpus}: fusion alone {_effect(found.loc['null'])}; "
                f"{meta['auxiliary']} on top of it {_effect(found.loc['learned'])}."
            )
        if len(probe := _of(result, "probe", corpus)) and probe["r2"].notna().any():
            best = probe.loc[probe["r2"].idxmax()]
            lines.append(
                f"{corpus}: the frozen layer {best['layer']} holds the most of the auxiliary input, with R² "
                f"{best['r2']:z.3f}, against {best['r2_other']:z.3f} for another utterance's."
            )
        data = _of(result, "data", corpus).set_index("split")
        if data["speakers"]["test"] < 2:
            lines.append(
                f"{corpus}: the test names under two speakers, so intervals are over utterances alone."
            )
        if shared := data["speakers_in_test"]["train"]:
            lines.append(
                f"{corpus}: training and test share {shared} of the speakers, which flatters word error."
            )
    if len(meta["seeds"]) == 1:
        lines.append("With one seed, the intervals leave out the luck of training; --seeds adds it.")
    if meta["problems"]:
        lines.append(f"The report lists the clips with problems ({len(meta['problems'])}).")
    return lines


def _effect(row: pd.Series) -> str:
    if pd.isna(row["p_holm"]):
        return "can't be tested on one clip"
    if row["p_holm"] >= 0.05:
        return "makes no significant difference"
    return "lowers word error" if row["difference"] < 0 else "raises word error"


def _of(result: pd.DataFrame, table: str, corpus: str) -> pd.DataFrame:
    return pd.DataFrame([row for row in result.attrs[table] if row["corpus"] == corpus])


def _conditions(result: pd.DataFrame) -> pd.DataFrame:
    shown = result[["corpus", "condition", "trainable", "wer", "against"]]
    return shown.assign(**_differences(result), **{"Holm p": result["p_holm"].map(_p)})


def _inputs(result: pd.DataFrame) -> pd.DataFrame:
    rows = pd.DataFrame(result.attrs["inputs"])
    return rows[["corpus", "input", "wer"]].assign(input=rows["input"].map(_SPOILT), **_differences(rows))


def _differences(rows: pd.DataFrame) -> dict[str, Any]:
    def points(name: str) -> pd.Series:
        return rows[name].map(lambda value: f"{100 * value:+z.2f}" if pd.notna(value) else "")

    interval = points("difference_low") + " to " + points("difference_high")
    return {
        "difference, points": points("difference"),
        "95% interval": interval.where(rows["difference_low"].notna()),
        "p": rows["p"].map(_p),
    }


def _p(p: float) -> str:
    return "" if pd.isna(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


@rc_context(STYLE)
def plot_fusion(result: pd.DataFrame, stem: Path) -> None:
    """A row of panels for each corpus: the paired differences, the residuals, and the probe."""
    corpora = result.groupby("corpus", sort=False)
    figure = Figure(figsize=(11, 3.2 * len(corpora)), layout="constrained")
    for (corpus, rows), panels in zip(corpora, figure.subplots(len(corpora), 3, squeeze=False), strict=True):
        _contrasts(panels[0], rows, _of(result, "inputs", corpus))
        panels[0].set(title=corpus, xlabel="word error, points, with 95% interval")
        for condition, sizes in _of(result, "residuals", corpus).groupby("condition"):
            colour = BLUE if condition == "learned" else ORANGE
            panels[1].plot(sizes["layer"], sizes["residual"], "o-", color=colour, ms=3.5, label=condition)
        panels[1].set(
            title="what fusion adds", ylabel="residual over frozen state, in length", ylim=(0, None)
        )
        _held(panels[2], _of(result, "probe", corpus))
        for axes in panels[1:]:
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            axes.set_xlabel("layer")
            if axes.lines:
                axes.legend(fontsize=8)
    figure.suptitle(result.attrs["model"])
    save(figure, stem)


def _contrasts(axes: Axes, rows: pd.DataFrame, inputs: pd.DataFrame) -> None:
    """Zeros are left to the table: Learned never saw them, and their harm can dwarf the rest."""
    rows, inputs = rows.dropna(subset="against"), inputs[inputs["input"].isin(["shuffled", "other"])]
    names = [*(rows["condition"] + " − " + rows["against"]), *(inputs["input"] + " − own input")]
    found = 100 * pd.concat(
        [part[["difference", "difference_low", "difference_high"]] for part in (rows, inputs)]
    )
    colours = [ORANGE, BLUE, GREY, GREY]
    axes.axvline(0, color="black", lw=0.8)
    axes.scatter(found["difference"], names, color=colours, s=22)
    axes.hlines(range(len(names)), found["difference_low"], found["difference_high"], colours)
    axes.set_ylim(len(names) - 0.5, -0.5)


def _held(axes: Axes, probe: pd.DataFrame) -> None:
    axes.set(title="how much of the input is already held", ylabel="held-out R²")
    if len(probe):
        axes.fill_between(probe["layer"], probe["r2_low"], probe["r2_high"], color=BLUE, alpha=0.15, lw=0)
        axes.plot(probe["layer"], probe["r2"], "o-", color=BLUE, ms=3.5, label="its own, 95% interval")
        axes.plot(probe["layer"], probe["r2_other"], ".-", color=GREY, lw=1, label=_SPOILT["other"])
