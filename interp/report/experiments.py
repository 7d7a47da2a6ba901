"""The emotion studies as people read them, on the terminal and on the page."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from interp.report import experiment_plots
from interp.report.listening import listening, story_players
from interp.report.tables import CLIPS, read_clips
from interp.report.terminal import cells, print_table

_STEERING = "Shifts in the judge's score at one dose, beside a random push and the word error."
# By study and table, in the order shown: the heading, and how to read it. "" is the result itself.
_SECTIONS = {
    "override": {
        "unsteered": ("Unsteered", "How many sentences the judge hears as each emotion."),
        "": (
            "Steered against the words",
            "Net is the share heard as the target, less the share that was so already. Intervals hold over "
            "all rows together. A row that lost words lies outside the window.",
        ),
    },
    "arcs": {
        "": (
            "Intensity over held-out stories",
            "Mean correlation within a story. Detrended: position in the story partialled out. Other: "
            "against other stories of that shape. Beyond text: the text-only reader partialled out too.",
        ),
        "smoothness": ("Lag-one autocorrelation of the running read", ""),
        "readers": (
            "Readers on held-out stories",
            "R² over all of them, then the mean correlation with each story of the read, the voice and a "
            "reader of the text alone.",
        ),
        "jumps": (
            "The read's jump at turning sentences",
            "Its change there, less that at the story's others.",
        ),
        "steering": ("Steered narrations", _STEERING),
    },
    "delivery": {
        "": (
            "Reading the acted emotion",
            "Every emotion has the same words, so the text alone scores the floor. Erased: without the "
            "directions of the words' sentiment.",
        ),
        "angles": (
            "Degrees between the directions from delivery and from words",
            "Under chance they share something, and over 180 less chance they are opposed. Halves of one "
            "direction show what noise alone does.",
        ),
        "steering": ("Steering along each", _STEERING),
        "better": ("Which steers better", ""),
    },
    "depth": {
        "survival": (
            "What is left of the push",
            "In shares of the dose: the whole change, its part along the pushed vector, and its part along "
            "that layer's own direction for the emotion.",
        ),
        "": (
            "How far each slot's token distribution moves at the head",
            "KL divergence in nats, and its ratio to a random push's. The plot has every layer.",
        ),
        "diagnosis": ("Diagnosis", ""),
    },
    "emotion": {"": ("Headline figures", "Each part's own page has the intervals.")},
}


def print_study(result: pd.DataFrame) -> None:
    for heading, explanation, table in _sections(result):
        print(f"\n{heading}", *filter(None, [explanation]), sep="\n")
        print_table(table)
    print("", *_notes(result), f"Report: {Path(result.attrs['out'], 'report.html')}", sep="\n")


def content(folder: Path, result: pd.DataFrame) -> dict[str, Any]:
    meta = result.attrs
    experiment_plots.plot(folder, result)
    clips = read_clips(folder) if (folder / CLIPS).exists() else None
    if clips is not None and "words" in clips:
        clips = clips[clips.words != clips.emotion]
    return {
        "sections": [(heading, about, cells(table)) for heading, about, table in _sections(result)],
        "notes": list(_notes(result)),
        "clips": None if clips is None else listening(folder, clips),
        "stories": story_players(folder) if meta["study"] == "arcs" else None,
        "parts": meta.get("parts", []),
    }


def _sections(result: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    meta = result.attrs
    tables = {"": result} | {name: pd.DataFrame(rows) for name, rows in meta["tables"].items()}
    if meta["study"] == "delivery":
        tables["angles"] = tables["angles"][tables["angles"].layer == meta["layer"]]
    if meta["study"] == "depth":
        layers, survival = sorted(set(result.layer)), tables["survival"]
        tables["survival"] = survival[survival.layer.isin([*layers[:-1:4], layers[-1]])]
        tables[""] = result[result.layer == layers[-1]]
    for name, (heading, explanation) in _SECTIONS[meta["study"]].items():
        if name in tables:
            yield heading, explanation, _readable(tables[name])


def _readable(table: pd.DataFrame) -> pd.DataFrame:
    """An interval joins its value's cell. Columns with nothing to say go."""
    table = table.copy()
    for name in [name for name in table if f"{name}_low" in table]:
        bounds = table[name], table.pop(f"{name}_low"), table.pop(f"{name}_high")
        table[name] = [
            None
            if pd.isna(value)
            else f"{value:z.2f}" + ("" if pd.isna(low) else f" ({low:z.2f} to {high:z.2f})")
            for value, low, high in zip(*bounds, strict=True)
        ]
    for name in table.columns.intersection(["layer", "clips", "sentences", "failed", "cut_off"]):
        table[name] = table[name].astype("Int64")
    idle = [name for name in ("failed", "cut_off") if name in table and not table[name].any()]
    table = table.drop(columns=idle).replace("", None).dropna(axis="columns", how="all")
    return table.rename(columns=lambda name: name.replace("_", " "))


def _notes(result: pd.DataFrame) -> Iterator[str]:
    meta = result.attrs
    yield f"Measured on {meta['model']}, at layer {meta['layer']} and scale {meta['scale']:g}."
    if "paper" in result:
        yield "The paper's figures are for the released Orpheus-3B, and were not measured here."
    if meta["quick"]:
        yield "This is a quick run: it shows that the parts work, and is too small to settle anything."
    if meta["study"] == "arcs":
        yield (
            "{stories} stories of about {mean_seconds} s, {held_out} of them held out, from {stories_from}. "
            "{cut_off} were cut off or silent. {unaligned} could not be aligned, and have estimated times."
        ).format(**meta)
    if meta["study"] == "delivery":
        yield "{sets} sets of recordings ({sets_left_out} more were unusable), held out by {group}.".format(
            **meta
        )
    for name, cause in meta.get("skipped", {}).items():
        yield f"Not run: {name}. {cause}"
