"""The emotion studies' plots."""

from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter
from matplotlib.typing import ColorType

from interp.report.look import BLUE, GREEN, GREY, ORANGE, STYLE, save


def plot(folder: Path, result: pd.DataFrame) -> None:
    draw = {"override": _override, "arcs": _arcs, "delivery": _delivery, "depth": _depth}
    if (kind := result.attrs["study"]) in draw:
        tables = {name: pd.DataFrame(rows).fillna(np.nan) for name, rows in result.attrs["tables"].items()}
        with matplotlib.rc_context(STYLE):
            figure = Figure((10, 3.4), layout="constrained")
            draw[kind](figure, result, {name: table.infer_objects() for name, table in tables.items()})
            figure.suptitle(result.attrs["model"], fontsize=9, color=GREY)
            save(figure, folder / kind)


def _points(axes: Axes, table: pd.DataFrame, name: str, offset: float, colour: str, label: str) -> None:
    places = np.arange(len(table)) + offset
    axes.plot(places, table[name], "o", color=colour, label=label)
    if f"{name}_low" in table:
        axes.vlines(places, table[f"{name}_low"], table[f"{name}_high"], color=colour)


def _curve(axes: Axes, table: pd.DataFrame, name: str, label: str, colour: str | None = None) -> ColorType:
    (line,) = axes.plot(table.layer, table[name], ".-", color=colour, label=label)
    if f"{name}_low" in table:
        low, high = table[f"{name}_low"], table[f"{name}_high"]
        axes.fill_between(table.layer, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    axes.set_xlabel("layer")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return line.get_color()


def _override(figure: Figure, result: pd.DataFrame, tables: dict[str, pd.DataFrame]) -> None:
    axes, rows = figure.subplots(), result.dropna(subset="net")
    _points(axes, rows, "net", -0.08, BLUE, "steered")
    _points(axes, rows, "net_random", 0.08, GREY, "random push")
    axes.set_xticks(range(len(rows)), rows.words + " words\ntoward " + rows.toward + "\n" + rows.verdict)
    axes.axhline(0, color=GREY, linewidth=0.6)
    axes.set_ylabel("share flipped, net of unsteered")
    figure.legend(loc="outside right upper")


def _arcs(figure: Figure, result: pd.DataFrame, tables: dict[str, pd.DataFrame]) -> None:
    pairs, layers, stories = figure.subplots(1, 3)
    rows = result[result["shape"] == "all"]
    _points(pairs, rows, "r", -0.2, GREEN, "plain")
    _points(pairs, rows, "r_detrended", 0, BLUE, "detrended")
    _points(pairs, rows, "r_other_detrended", 0.2, GREY, "other stories, detrended")
    pairs.set(
        xticks=range(len(rows)), xticklabels=rows.pair, ylim=(-1, 1), ylabel="r", title="Held-out stories"
    )
    for (target, own), colour in zip(tables["layers"].groupby("target"), (BLUE, ORANGE), strict=False):
        _curve(layers, own, "r2", target, colour)
        layers.plot(own.layer, own.r2_shuffled_states, ":", color=colour)
    layers.set(ylabel="R² by frame (dotted: states shuffled)", title="Training stories, cross-validated")
    for target, own in tables["stories"].dropna(subset="r_voice").groupby("target"):
        stories.plot(own.r_read, own.r_voice, ".", label=target, alpha=0.7)
    stories.axline((0, 0), slope=1, color=GREY, linewidth=0.6)
    stories.set(xlim=(-1.05, 1.05), ylim=(-1.05, 1.05), xlabel="r of the read", ylabel="r of the voice")
    stories.set_title("Each held-out story")
    for axes in figure.axes:
        axes.axhline(0, color=GREY, linewidth=0.6)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(fontsize=7, handletextpad=0.3)


def _delivery(figure: Figure, result: pd.DataFrame, tables: dict[str, pd.DataFrame]) -> None:
    reading, angles = figure.subplots(1, 2)
    _curve(reading, result, "accuracy", "all of the state", BLUE)
    _curve(reading, result, "accuracy_erased", "sentiment erased", ORANGE)
    reading.plot(result.layer, result.floor, ":", color=GREY, label="the words alone")
    reading.set(ylim=(0, 1), ylabel="accuracy", title="Reading the acted emotion")
    for emotion, own in tables["angles"].groupby("emotion", sort=False):
        angles.plot(own.layer, own.chance, ":", color=_curve(angles, own, "angle", emotion))
    angles.set(ylabel="degrees (dotted: chance)", title="Delivery against words")
    reading.legend()
    angles.legend(ncols=3, loc="lower left")


def _depth(figure: Figure, result: pd.DataFrame, tables: dict[str, pd.DataFrame]) -> None:
    survival, *slots = figure.subplots(1, 1 + result.emotion.nunique())
    for emotion, own in tables["survival"].groupby("emotion", sort=False):
        colour = _curve(survival, own, "along_direction", emotion)
        survival.plot(own.layer, own.along_direction_random, ":", color=colour)
    survival.set(ylabel="share of the dose (dotted: random)", title="Along the direction")
    survival.legend(fontsize=7, loc="lower right", bbox_to_anchor=(1, 0.05))
    for axes, (emotion, own) in zip(slots, result.groupby("emotion", sort=False), strict=True):
        for slot, rows in own.groupby("slot"):
            _curve(axes, rows, "ratio", f"slot {slot}")
        axes.axhline(1, color=GREY, linewidth=0.6)
        axes.set(yscale="log", title=emotion)
        axes.yaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
        if axes is not slots[0]:
            axes.sharey(slots[0])
            axes.tick_params(which="both", labelleft=False)
    slots[0].set_ylabel("KL, as a multiple of a random push's")
    slots[0].legend(fontsize=7)
