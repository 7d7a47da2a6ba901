"""Plots of a sweep: score and word error against dose, and the map of layers by scales."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from interp.report.look import GREY, ORANGE, STYLE, save
from interp.steering.verdict import MOST_WORDS_LOST

_MARKS = {"steered": "●", "words lost": "✕"}


@rc_context(STYLE)
def plot_doses(rows: pd.DataFrame, title: str, stem: Path) -> None:
    """A column for each emotion, from one judge's rows. Ramps are drawn at their mean scale."""
    emotions, layers = rows.emotion.unique(), rows.layers[rows.condition == "steered"].unique()
    colours = dict(zip(layers, colormaps["viridis"](np.linspace(0.1, 0.8, len(layers))), strict=True))
    figure = Figure(figsize=(1.8 + 3 * len(emotions), 4.6), layout="constrained")
    panels = figure.subplots(2, len(emotions), sharex=True, sharey="row", squeeze=False, height_ratios=[3, 2])
    for emotion, column in zip(emotions, panels.T, strict=True):
        own = rows[rows.emotion == emotion]
        for axes, value, change in zip(column, ("score", "wer"), ("shift", "wer_change"), strict=True):
            _against_dose(axes, own, value, change, colours)
        lost = own.wer.iloc[0] + MOST_WORDS_LOST
        column[1].axhline(lost, color=ORANGE, ls="--", lw=0.8)
        column[0].set_title(emotion)
        column[1].set_xlabel("scale")
    panels[0, 0].set_ylabel("judge's score")
    panels[1, 0].set_ylabel("word error\n(dashed: words lost)")
    panels[1, 0].set_ylim(-0.02, min(max(0.3, 1.15 * rows.wer.fillna(0).max()), 1.3))  # loops go far higher
    panels[0, 0].set_ylim(-0.02, 1)
    figure.legend(
        *panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3 * len(emotions)
    )
    figure.suptitle(title)
    save(figure, stem)


def _against_dose(
    axes: Axes, rows: pd.DataFrame, value: str, change: str, colours: dict[str, np.ndarray]
) -> None:
    baseline = rows[rows.condition == "baseline"][value].iloc[0]
    rows = rows.assign(low=baseline + rows[f"{change}_low"], high=baseline + rows[f"{change}_high"])
    rows = rows.astype({"low": float, "high": float, value: float}).sort_values("scale")
    origin = pd.DataFrame({"scale": [0.0], "low": baseline, "high": baseline, value: baseline})
    band = (
        pd.concat([origin, rows[rows.condition == "random"]])
        .groupby("scale")
        .agg({"low": "min", "high": "max"})
    )
    axes.fill_between(
        band.index, band.low, band.high, color=GREY, alpha=0.25, lw=0, label="random directions"
    )
    apart = 0.012 * np.ptp(band.index) * (np.arange(len(colours)) - (len(colours) - 1) / 2)  # so no bar hides
    for (layers, colour), aside in zip(colours.items(), apart, strict=True):
        own = rows[rows.layers == layers]
        line = pd.concat([origin, own[own.condition == "steered"]]).sort_values("scale")
        errors = np.abs(line[["low", "high"]].to_numpy().T - line[value].to_numpy())
        axes.errorbar(
            line.scale + aside,
            line[value],
            errors,
            fmt="o-",
            color=colour,
            ms=3.5,
            lw=1.2,
            label=f"layer {layers}",
        )
        if len(shuffled := own[own.condition == "shuffled"]):
            axes.plot(shuffled.scale, shuffled[value], "x:", color=colour, ms=4, lw=0.8)
    if (rows.condition == "shuffled").any():
        axes.plot([], [], "x:", color=GREY, ms=4, lw=0.8, label="shuffled labels")
    for level in rows[rows.condition == "prompted"][value]:
        axes.axhline(level, color="black", ls="--", lw=0.8, label="prompted")
    axes.grid(axis="y", alpha=0.2)


@rc_context(STYLE)
def plot_map(rows: pd.DataFrame, title: str, stem: Path) -> None:
    steered = rows[rows.condition == "steered"].sort_values(["layer", "scale"])
    emotions, layers, scales = rows.emotion.unique(), steered.layers.unique(), steered.scales.unique()
    size = (1.5 + len(emotions) * max(2.5, 0.7 * len(scales)), 1.5 + 0.4 * len(layers))
    figure, limit = Figure(figsize=size, layout="constrained"), max(steered["shift"].abs().max(), 0.1)
    panels = figure.subplots(1, len(emotions), sharey=True, squeeze=False)[0]
    for emotion, axes in zip(emotions, panels, strict=True):
        cells = steered[steered.emotion == emotion].pivot(index="layers", columns="scales")
        shifts, verdicts = (cells[name].loc[layers, scales].to_numpy() for name in ("shift", "verdict"))
        mesh = axes.pcolormesh(shifts.astype(float), cmap="RdBu", vmin=-limit, vmax=limit)
        for (y, x), shift in np.ndenumerate(shifts):
            label, ink = (
                f"{shift:+z.2f}{_MARKS.get(verdicts[y, x], '')}",
                "white" if abs(shift) > 0.6 * limit else "black",
            )
            axes.text(x + 0.5, y + 0.5, label, ha="center", va="center", color=ink, size=8)
        axes.set_xticks(np.arange(len(scales)) + 0.5, scales)
        axes.set_yticks(np.arange(len(layers)) + 0.5, layers)
        axes.set(title=emotion, xlabel="scale")
    panels[0].set_ylabel("layer")
    figure.colorbar(mesh, ax=list(panels), label="shift")
    figure.suptitle(f"{title}\n● steered    ✕ words lost", size=9)
    save(figure, stem)
