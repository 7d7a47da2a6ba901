"""Layer curves and separability, on the terminal and on the page."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from interp.probes.dimension import ESTIMATORS
from interp.report.terminal import cells, print_table

BASELINES = {"time": "time in the clip", "prosody": "pitch and loudness", "layer0": "layer 0"}
_LABELS = {
    "manifest": "the manifest",
    "measured": "the audio",
    "aligner": "forced alignment",
    "judge": "the judge",
}


def metric_of(rows: pd.DataFrame) -> str:
    return "r2" if "r2" in rows and rows["r2"].notna().any() else "accuracy"


def baseline_name(key: str, target: str) -> str:
    """A target that is itself pitch or loudness is left out of that baseline."""
    other = {"pitch": "loudness", "loudness": "pitch"}
    return other[target] if key == "prosody" and target in other else BASELINES[key]


def content(folder: Path, result: pd.DataFrame) -> dict[str, Any]:
    return {"table": cells(result.dropna(axis="columns", how="all"))}


def print_probe(result: pd.DataFrame) -> None:
    for target, about in result.attrs["targets"].items():
        rows = result[result["target"] == target]
        metric, first, best = metric_of(rows), rows.iloc[0], about["best"]
        print(_heading(target, result.attrs | about))
        shown = {"layer": rows["layer"], metric: rows[metric], "95% interval": _interval(rows, metric)}
        optional = {
            "grouped": f"{metric}_grouped",
            "within clips": "r2_within",
            "shuffled labels": f"{metric}_shuffled_labels",
            "shuffled states": f"{metric}_shuffled_states",
            "p": "p",
        }
        shown |= {
            title: rows[name] for title, name in optional.items() if name in rows and rows[name].notna().any()
        }
        print_table(pd.DataFrame(shown))
        simple = {"the commonest class": first.get("floor")}
        simple |= {baseline_name(key, target): first[f"{metric}_{key}"] for key in BASELINES}
        print(
            "Already explained by "
            + "; ".join(f"{k}: {v:.3f}" for k, v in simple.items() if pd.notna(v))
            + "."
        )
        print(
            f"Best layer: {about['best_layer']}. Chosen inside each fold's training data, the best scores "
            f"{best['value']:.3f} ({best['low']:.3f} to {best['high']:.3f}).\n"
        )
    print(f"Report, plot, table and readers: {result.attrs['out']}")


def print_separability(result: pd.DataFrame) -> None:
    meta, metric = result.attrs, metric_of(result)
    for layer, rows in result.groupby("layer"):
        erased = rows[rows["erased"] == "phones"].iloc[0]
        print(f"Layer {layer}, " + _heading(erased["target"], meta))
        shown = rows[["erased", "rank", "variance_removed", metric]].assign(
            **{"95% interval": _interval(rows, metric), f"{meta['erase']} accuracy": rows["phone_accuracy"]}
        )
        print_table(shown.rename(columns={"variance_removed": "variance removed"}))
        print(f"Naming the commonest of {meta['erase_classes']} classes scores {erased['phone_floor']:.3f}.")
        null = "{share_null:.2%} ({share_null_low:.2%} to {share_null_high:.2%})".format(**erased)
        print(
            f"The subspace holds {erased['share']:.2%} of the reader's squared length, against "
            f"{erased['share_chance']:.2%} of a random direction's"
            + (f" and {null} of a null reader's.\n" if meta["shuffles"] else ".\n")
        )
        if "twonn" in rows:
            measured = rows[rows["erased"].isin(["none", "phones"])]
            parts = [
                pd.DataFrame(
                    {
                        "dimension": name,
                        "erased": measured["erased"],
                        "one frame a clip": measured[name].map("{:.1f}".format),
                        "95% interval": _interval(measured, name, 1),
                        "all frames": measured[f"{name}_all_frames"].map("{:.1f}".format),
                    }
                )
                for name in ESTIMATORS
            ]
            print_table(pd.concat(parts))
            print()
    print(f"Report, plot and table: {meta['out']}")


def _heading(target: str, meta: Mapping[str, Any]) -> str:
    held_out = f"{meta['groups']} groups by {meta['group']}, each held out whole"
    split = "split by frame, so clips leak into the test" if meta.get("split") == "frame" else held_out
    return (
        f"{target} (from {_LABELS[meta['labels']]}) in {meta['model']}: "
        f"{meta['frames']:,} frames of {meta['clips']:,} clips; {split}"
    )


def _interval(rows: pd.DataFrame, name: str, digits: int = 3) -> list[str]:
    bounds = zip(rows[f"{name}_low"], rows[f"{name}_high"], strict=True)
    return [f"{low:.{digits}f} to {high:.{digits}f}" if pd.notna(low) else "" for low, high in bounds]
