"""Intervals and tests."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit


@dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float


def t_interval(values: ArrayLike, level: float = 0.95) -> Interval:
    """The mean and its t interval. Pass differences for a paired one. The bounds need two values."""
    x = np.asarray(values, dtype=float)
    if len(x) < 2:
        return Interval(float(x[0]) if len(x) else np.nan, np.nan, np.nan)
    half = stdtrit(len(x) - 1, (1 + level) / 2) * x.std(ddof=1) / np.sqrt(len(x))
    return Interval(float(x.mean()), float(x.mean() - half), float(x.mean() + half))


def group_bootstrap(
    statistic: Callable[[np.ndarray], float],
    groups: ArrayLike,
    *,
    draws: int = 1000,
    seed: int = 0,
    level: float = 0.95,
) -> Interval:
    """A statistic of row indices, with a percentile interval from resampling whole groups of rows.

    Draws where the statistic is NaN are left out. The bounds need two groups.
    """
    _, codes, sizes = np.unique(np.asarray(groups), return_inverse=True, return_counts=True)
    value = float(statistic(np.arange(len(codes))))
    if len(sizes) < 2:
        return Interval(value, np.nan, np.nan)
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(sizes)[:-1])
    picks = np.random.default_rng(seed).integers(len(sizes), size=(draws, len(sizes)))
    values = [statistic(np.concatenate([members[group] for group in pick])) for pick in picks]
    low, high = np.nanquantile(values, [(1 - level) / 2, (1 + level) / 2])
    return Interval(value, float(low), float(high))


def jackknife(
    statistic: Callable[[np.ndarray], np.ndarray], totals: np.ndarray, level: float = 0.95
) -> Interval:
    """A statistic of sums, with a t interval from leaving out each group in turn.

    `totals` is (groups, sums), and `statistic` works along the last axis. Unlike a percentile bootstrap's,
    this interval widens as it should when groups are few.
    """
    whole = totals.sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        value = float(statistic(whole))
        spread = t_interval((len(totals) - 1) * statistic(whole - totals), level)
    half = spread.high - spread.value
    return Interval(value, value - half, value + half)


def permutation_p(observed: ArrayLike, nulls: np.ndarray) -> np.ndarray:
    """One-sided p of each of several scores, corrected over them by the best score of each shuffle.

    `nulls` is (scores, shuffles), with the same shuffles in every row. Near ties count against the score.
    """
    observed = np.asarray(observed, dtype=float)
    if not nulls.shape[1]:
        return np.full(observed.shape, np.nan)
    as_good = nulls.max(axis=0) >= observed[:, None] - 1e-5
    return (1 + as_good.sum(axis=1)) / (1 + nulls.shape[1])


def holm(p: ArrayLike) -> np.ndarray:
    """Holm's step-down correction of a family of p-values. A missing one stays missing, and doesn't count."""
    p = np.asarray(p, dtype=float)
    order = np.argsort(p)[: np.isfinite(p).sum()]
    corrected = np.full(len(p), np.nan)
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return corrected
