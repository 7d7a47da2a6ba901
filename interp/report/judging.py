"""Scores, and the results of fitting and validating a judge, on the terminal."""

import pandas as pd

from interp.report.terminal import print_table

_HEADS = {
    "reference": "each clip is heard against its speaker's neutral clips",
    "plain": "no reference is used",
    "plain and reference": "see the head column",
}


def print_scores(result: pd.DataFrame) -> None:
    meta = result.attrs
    print(
        f"Judge: {meta['judge']}."
        + (f" Head: {meta['head']} ({_HEADS[meta['head']]})." if meta["head"] else "")
    )
    if "recogniser" in meta:
        print(f"Word error: {meta['recogniser']}.")
    if "window" in meta:
        print(f"Each row is a {meta['window']:g} s window, centred on its time; quiet ones are blank.")
    hidden = ["clip", "text", "transcript"] + ["head"] * (result["head"].nunique() < 2)
    print_table(result.drop(columns=hidden, errors="ignore").dropna(axis="columns", how="all"))


def print_fit(result: pd.DataFrame) -> None:
    meta = result.attrs
    print(f"Wrote {meta['judge']}: {', '.join(meta['emotions'])}, from {meta['clips']} clips.")
    print(f"Cross-validated with whole {meta['grouped_by']} held out, with 95% intervals:")
    print_table(result)


def print_validation(measures: pd.DataFrame, confusion: pd.DataFrame, damage: pd.DataFrame) -> None:
    meta = measures.attrs
    print(f"Judge: {meta['judge']}. Intervals are 95%, over {meta['groups']} {meta['grouped_by']}.")
    if meta["labels_left_out"]:
        print(f"Not in the accuracy, as the judge lacks them: {', '.join(meta['labels_left_out'])}.")
    print_table(measures)
    if not confusion.empty:
        print("\nClips by label (rows) and the emotion heard (columns):")
        print_table(confusion)
    if damage.empty:
        print("\nNo damage test was run; it needs clips labelled neutral.")
        return
    print("\nMean change in each score when neutral clips are damaged (unseen: not used by `judge fit`):")
    changes = damage.pivot_table("value", ["head", "kind", "unseen"], "score", sort=False)
    print_table(changes.reset_index().sort_values("head", ascending=False, kind="stable"))
