"""Plots of layer curves and of separability, each as SVG and PNG."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from interp.report.look import BLUE, GREEN, GREY, ORANGE, PURPLE, STYLE, save
from interp.report.probing import baseline_name, metric_of

_METRICS = {"r2": "held-out R²", "accuracy": "held-out accuracy"}
_ERASED = {"none": BLUE, "phones": ORANGE, "random": GREY, "leace": PURPLE}


@rc_context(STYLE)
def plot_curves(result: pd.DataFrame, stem: Path) -> None:
    """A panel for each target of `probe`'s result."""
    targets = result.attrs["targets"]
    across = min(len(targets), 2 if len(targets) == 4 else 3)
    down = -(-len(targets) // across)
    figure = Figure(figsize=(4.6 * across, 4.1 * down), layout="constrained")
    for number, (target, about) in enumerate(targets.items(), 1):
        axes = figure.add_subplot(down, across, number)
        _curve(axes, result[result["target"] == target], target)
        split = "split by frame" if result.attrs["split"] == "frame" else f"{about['group']}s held out"
        axes.set_title(f"{target}: {about['clips']:,} clips, {split}")
    figure.suptitle(result.attrs["model"])
    save(figure, stem)


def _curve(axes: Axes, rows: pd.DataFrame, target: str) -> None:
    metric, layers = metric_of(rows), rows["layer"]
    axes.fill_between(layers, rows[f"{metric}_low"], rows[f"{metric}_high"], color=BLUE, alpha=0.15, lw=0)
    axes.plot(layers, rows[metric], "o-", color=BLUE, ms=3.5, label="reader, 95% interval")
    lines = [
        (f"{metric}_grouped", "whole groups held out", PURPLE, ".-"),
        ("r2_within", "within clips", BLUE, ".:"),
        (f"{metric}_swapped", "swapped labels, 95th centile", GREY, ".-"),
        (f"{metric}_shuffled_labels", "shuffled labels", GREY, ":"),
    ]
    for name, label, colour, style in lines:
        if name in rows and rows[name].notna().any():
            axes.plot(layers, rows[name], style, color=colour, lw=1, ms=3, label=label)
    levels = [
        (f"{metric}_{key}", baseline_name(key, target), c)
        for key, c in (("prosody", ORANGE), ("time", GREEN))
    ]
    for name, label, colour in [*levels, ("floor", "commonest class", "black")]:
        if pd.notna(level := rows.iloc[0].get(name)):
            axes.axhline(level, color=colour, ls="--", lw=1, label=label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="layer", ylabel=_METRICS[metric])
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=2, fontsize=8)


@rc_context(STYLE)
def plot_separability(result: pd.DataFrame, stem: Path) -> None:
    """A row of panels for each layer: the target, the phones, and dimension against scale."""
    meta, metric, layers = result.attrs, metric_of(result), result["layer"].unique()
    scales = pd.DataFrame(meta["scales"])
    figure = Figure(figsize=(10, 3.1 * len(layers)), layout="constrained")
    for layer, panels in zip(
        layers, figure.subplots(len(layers), 2 if scales.empty else 3, squeeze=False), strict=True
    ):
        rows = result[result["layer"] == layer]
        _bars(panels[0], rows, metric)
        panels[0].set(title=f"{rows['target'].iloc[0]}, layer {layer}", ylabel=_METRICS[metric])
        _bars(panels[1], rows, "phone_accuracy")
        panels[1].axhline(rows["phone_floor"].iloc[0], color="black", ls="--", lw=1)
        panels[1].set(title=f"{meta['erase']} (dashed: commonest class)", ylabel=_METRICS["accuracy"])
        if not scales.empty:
            _scales(panels[2], scales[scales["layer"] == layer], rows)
    figure.suptitle(meta["model"])
    save(figure, stem)


def _bars(axes: Axes, rows: pd.DataFrame, name: str) -> None:
    errors = np.abs(rows[[f"{name}_low", f"{name}_high"]].to_numpy().T - rows[name].to_numpy())
    axes.bar(list(rows["erased"]), rows[name], yerr=errors, color=rows["erased"].map(_ERASED), width=0.65)
    axes.set_xlabel("erased")


def _scales(axes: Axes, scales: pd.DataFrame, rows: pd.DataFrame) -> None:
    for erased, curve in scales.groupby("erased"):
        colour, label = _ERASED[erased], "before" if erased == "none" else "after"
        axes.fill_between(
            curve["distance"], curve["twonn_low"], curve["twonn_high"], color=colour, alpha=0.15, lw=0
        )
        axes.plot(curve["distance"], curve["twonn"], "o-", color=colour, ms=3.5, label=label)
        whole = rows.loc[rows["erased"] == erased, "twonn_all_frames"].iloc[0]
        axes.axhline(whole, color=colour, ls="--", lw=1)
    axes.set(
        title="dimension (dashed: all frames)",
        xlabel="distance to neighbours",
        ylabel="TwoNN",
        ylim=(0, None),
    )
    axes.legend(fontsize=8)
