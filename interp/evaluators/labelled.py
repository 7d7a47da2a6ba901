"""Manifests with labels, as fitting and validation read them."""

import warnings

import numpy as np
import pandas as pd

from interp.errors import InterpError
from interp.evaluators.judge import DIMENSIONS
from interp.evaluators.sources import Sounds, clip_table
from interp.manifest import column


def labelled_table(manifest: Sounds, split: str | None) -> pd.DataFrame:
    """The manifest's table, checked, with each clip's `group`: its speaker, or itself if it names none."""
    table = clip_table(manifest, split)
    column(table, "emotion")
    for name in DIMENSIONS:
        if name in table:
            numbers = pd.to_numeric(table[name], errors="coerce")
            if (wrong := table[name][numbers.isna()].dropna()).size:
                raise InterpError(
                    f"The {name} '{wrong.iloc[0]}' is not a number; give ratings, or rename the column "
                    "(words such as low and high belong under 'level')."
                )
            table[name] = numbers
    groups = pd.Series(pd.factorize(table.reindex(columns=["speaker"])["speaker"])[0])
    return table.assign(group=groups.where(groups >= 0, len(table) + table.index.to_series()))


def neutral_sample(table: pd.DataFrame, count: int, rng: np.random.Generator) -> pd.Index:
    """The labels of up to `count` neutral rows, spread evenly over the speakers."""
    neutral = table[table["emotion"] == "neutral"].sample(frac=1, random_state=rng)
    return neutral.groupby("group").cumcount().sort_values(kind="stable").index[:count]


def warn_of_problems(table: pd.DataFrame, problems: list[str | None]) -> list[str]:
    """Name the clips that were left out, and return all their names."""
    names = table.get("path", table.index)
    left_out = [f"{name} ({problem})" for name, problem in zip(names, problems, strict=True) if problem]
    if len(left_out) == len(table):
        raise InterpError(f"None of the clips can be used; the first is {left_out[0]}")
    if left_out:
        warnings.warn(f"{len(left_out)} clips are left out, such as {'; '.join(left_out[:5])}", stacklevel=3)
    return left_out
