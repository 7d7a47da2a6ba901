"""The table of a study that steers at one dose."""

from collections.abc import Sequence

import pandas as pd

from interp.steering.summary import summarise
from interp.studies.emotion.bench import NOT_SCORED

_COLUMNS = ["emotion", "shift", "shift_low", "shift_high", "shift_random", "wer", "wer_unsteered", "clips"]


def dose_table(clips: pd.DataFrame | None, names: Sequence[str]) -> pd.DataFrame:
    """A row for each direction's name. One that has no clips is one that the judge lacks."""
    rows = pd.DataFrame(columns=[*_COLUMNS, "failed", "cut_off", "verdict"])
    if clips is not None:
        by = {condition: own.set_index("emotion") for condition, own in summarise(clips).groupby("condition")}
        controls = {"shift_random": by["random"]["shift"], "wer_unsteered": by["baseline"]["wer"]}
        rows = by["steered"].assign(**controls).reset_index()[rows.columns]
    rows = rows.set_index("emotion").reindex(names).rename_axis("emotion").reset_index()
    return rows.assign(verdict=rows.verdict.fillna(NOT_SCORED))
