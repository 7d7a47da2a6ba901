"""Plots of the style study and of its validation."""

from collections.abc import Iterable
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from interp.report.look import BLUE, GREEN, GREY, ORANGE, PURPLE, STYLE, save

_ARMS = {"length": GREY, "function": PURPLE, "content": GREEN, "tfidf": ORANGE, "embedding": BLUE}
_MOST_SPEAKERS = 12


@rc_context(STYLE)
def plot_style(result: pd.DataFrame, stem: Path) -> None:
    """The arms by speaker and by speech model, the text models against TF-IDF, and the lift by depth."""
    main = result[result["depth"] == result["depth"].max()]
    figure = Figure(figsize=(10, 6.6), layout="constrained")
    (speakers, models), (texts, depths) = figure.subplots(2, 2)
    shown = main["speaker"].unique()[:_MOST_SPEAKERS]
    _arms(speakers, main[main["speaker"].isin(shown)], "speaker")
    speakers.set_title("by speaker" + f" (the first {len(shown)})" * (len(shown) < main["speaker"].nunique()))
    _arms(models, main, "model")
    models.set_title("by speech model")
    figure.legend(*speakers.get_legend_handles_labels(), loc="outside upper center", ncols=len(_ARMS) + 1)

    gains = main.pivot_table("increment", "text_model", "speaker", sort=False)
    places = np.arange(len(gains))
    texts.plot(gains.to_numpy(), places, "o", color=BLUE, mfc="none")
    texts.plot(gains.mean(axis=1), places, "o", color=BLUE)
    texts.axvline(0, color="black", ls="--", lw=1)
    texts.set_yticks(places, _short(gains.index))
    texts.set(title="embeddings over TF-IDF (open: each speaker)", xlabel="top-3 accuracy gained")
    texts.set_ylim(len(gains) - 0.5, -0.5)

    lifts = (
        result[result["arm"] == "embedding"].pivot_table("lift", "depth", "model", sort=False).sort_index()
    )
    for model, colour, marker in zip(lifts, cycle(reversed(_ARMS.values())), cycle("os^Dv<"), strict=False):
        depths.plot(lifts[model], marker=marker, color=colour, label=_short([model])[0])
    depths.axhline(0, color="black", ls="--", lw=1)
    depths.set(
        title="embeddings over the floor", xlabel="depth, in sevenths", ylabel="lift", xticks=range(1, 8)
    )
    depths.legend(fontsize=8)
    save(figure, stem)


def _arms(axes: Axes, cells: pd.DataFrame, factor: str) -> None:
    _bars(axes, cells.pivot_table("top3", factor, "arm", sort=False)[list(_ARMS)], _ARMS.values())
    _floors(axes, cells.groupby(factor, sort=False)["floor"].mean(), "majority floor")
    axes.set_ylabel("top-3 accuracy")


@rc_context(STYLE)
def plot_validation(result: pd.DataFrame, stem: Path) -> None:
    """A row of panels for each label: the probes' F1, and how much of the components it explains."""
    targets = result.groupby("target", sort=False)
    figure = Figure(figsize=(10, 3.1 * len(targets)), layout="constrained")
    panels = figure.subplots(len(targets), 2, squeeze=False)
    measures = {"f1": ("f1_floor", "weighted F1"), "eta2": ("eta2_null", "mean η² of ten components")}
    for (target, rows), pair in zip(targets, panels, strict=True):
        for axes, (measure, (null, label)) in zip(pair, measures.items(), strict=True):
            table = rows.pivot_table(measure, "model", "depth", sort=False).add_prefix("depth ")
            _bars(axes, table, cycle(reversed(_ARMS.values())))
            _floors(axes, rows.groupby("model", sort=False)[null].mean(), "floor, or chance")
            axes.set(title=str(target), ylabel=label)
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=8)
    save(figure, stem)


def _bars(axes: Axes, table: pd.DataFrame, colours: Iterable[str]) -> None:
    places, width = np.arange(len(table)), 0.8 / table.shape[1]
    for number, (name, colour) in enumerate(zip(table, colours, strict=False)):
        axes.bar(places - 0.4 + (number + 0.5) * width, table[name], width, color=colour, label=name)
    axes.set_xticks(places, _short(table.index), rotation=30 * (len(table) > 3))


def _floors(axes: Axes, floors: pd.Series, label: str) -> None:
    places = np.arange(len(floors))
    axes.hlines(floors, places - 0.45, places + 0.45, color="black", ls="--", lw=1, label=label)


def _short(names: Iterable[object]) -> list[str]:
    return [Path(str(name)).name[:32] for name in names]
