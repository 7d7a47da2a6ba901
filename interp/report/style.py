"""The style study on the terminal and on its page."""

import base64
from pathlib import Path
from typing import Any

import pandas as pd

from interp.formats import reading
from interp.report.terminal import cells, print_table

CLUSTER_TABLE, EXAMPLES = "clusters.parquet", "examples.parquet"
_TABLES = {
    "speakers": "Top-3 accuracy of each arm",
    "tests": "Wilcoxon's tests over speakers",
    "classifiers": "The embeddings with each classifier held fixed (p is for the increment in F1)",
    "models": "The embeddings, by speech model",
    "text_models": "The embeddings, by text model",
    "factors": "Shares of the variance in top-3 accuracy, and Friedman's tests",
    "depths": "The embeddings, by depth",
    "depth_tests": "Tests between depths",
    "clusterings": "The clusterings",
}
_PRINTED = ("speakers", "tests", "models", "text_models", "depths")
_PROFILE = ["cluster", "clips", "seconds", "pitch", "pitch_range", "loudness", "rate", "pauses"]


def _tables(result: pd.DataFrame) -> dict[str, pd.DataFrame]:
    stored = result.attrs["tables"]
    return {name: pd.DataFrame(stored[name]).dropna(axis=1, how="all") for name in _TABLES if name in stored}


def _title(name: str, result: pd.DataFrame) -> str:
    every_depth = name.startswith(("depth", "clusterings"))
    return _TABLES[name] + ("" if every_depth else f", at depth {result['depth'].max()}")


def print_style(result: pd.DataFrame) -> None:
    for name, table in _tables(result).items():
        if name == "speakers" or (name in _PRINTED and len(table) > 1):
            print(_title(name, result))
            print_table(table)
            print()
    for found in result.attrs["verdicts"]:
        print("{prediction} {verdict}: {claim}\n   {because}".format(**found))
    print("", *result.attrs["notes"], f"Report, plots and tables: {result.attrs['out']}", sep="\n")


def print_preparation(result: pd.DataFrame) -> None:
    print_table(result.dropna(axis=1, how="all"))
    print(f"Manifest of {result['utterances'].sum():,} utterances: {result.attrs['manifest']}")


def content(folder: Path, result: pd.DataFrame) -> dict[str, Any]:
    from interp.report.style_plots import plot_style

    plot_style(result, folder / "style")
    remedy = "run the same command again to rewrite it"
    with reading(folder / CLUSTER_TABLE, "a table", remedy):
        clusters = pd.read_parquet(folder / CLUSTER_TABLE)
    with reading(folder / EXAMPLES, "a table", remedy):
        played: dict[tuple[str, str, int], list[dict[str, str]]] = {}
        for clip in pd.read_parquet(folder / EXAMPLES).itertuples():
            sound = {"text": clip.text, "mp3": base64.b64encode(clip.mp3).decode()}
            played.setdefault((clip.speaker, clip.model, clip.cluster), []).append(sound)
    profiles = []
    for (speaker, model), own in clusters.groupby(["speaker", "model"], sort=False):
        own = own.sort_values("pitch")
        shown = own[_PROFILE].round(1).astype(str).replace("nan", "")
        shown = shown.assign(largest_session=own["largest_session"].map("{:.0%}".format), words=own["words"])
        clips = [played.get((speaker, model, cluster), []) for cluster in own["cluster"]]
        profiles.append({"name": f"{speaker} in {model}", "clips": clips, **cells(shown)})
    return {
        "table": cells(result.dropna(axis=1, how="all")),
        "verdicts": result.attrs["verdicts"],
        "notes": result.attrs["notes"],
        "tables": {_title(name, result): cells(table) for name, table in _tables(result).items()},
        "profiles": profiles,
    }
