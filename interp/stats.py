"""Intervals and tests."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import pdtr, stdtrit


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


@dataclass(frozen=True)
class Contrast(Interval):
    """An estimate with its interval and two-sided p. The `plain` bounds are the draws' own percentiles."""

    p: float = np.nan
    plain_low: float = np.nan
    plain_high: float = np.nan


def hierarchical_bootstrap(
    differences: ArrayLike,
    sizes: ArrayLike,
    groups: ArrayLike,
    *,
    draws: int = 100_000,
    seed: int = 0,
    level: float = 0.95,
) -> Contrast:
    """The sum of paired `differences` over the sum of `sizes`, such as word errors over words.

    `differences` is (items,), or (seeds, items) for a mean over seeds. Each draw gives every group, item
    and seed a Poisson weight. Such draws count the items' noise again at each level, and few groups or seeds
    make them too narrow. So each is rescaled to the jackknife's variance, drawn with that estimate's own
    uncertainty, which gives Student's tails. The bounds need two groups.
    """
    table = np.vstack([np.atleast_2d(differences), sizes]).astype(float)
    names, codes = np.unique(np.asarray(groups), return_inverse=True)
    value = float(table[:-1].sum() / (len(table) - 1) / table[-1].sum())
    if len(names) < 2:
        return Contrast(value, np.nan, np.nan)
    table[:-1] -= value * table[-1]
    rng = np.random.default_rng(seed)
    plain = _poisson_ratios(table, codes, draws, rng)
    variances = _likely_variances(np.array([np.bincount(codes, row) for row in table]), len(plain), rng)
    errors = (plain - plain.mean()) / (plain.std() or 1) * np.sqrt(variances)
    tails = [(1 - level) / 2, (1 + level) / 2]
    beyond = min((value + errors <= 0).sum(), (value + errors >= 0).sum())
    low, high, plain_low, plain_high = (
        (value + np.quantile([errors, plain], tails, axis=1).T).ravel().tolist()
    )
    return Contrast(
        value, low, high, min(1.0, float(2 * (beyond + 1) / (len(errors) + 1))), plain_low, plain_high
    )


def _poisson_ratios(table: np.ndarray, codes: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
    """Each draw's ratio, from a row a seed and a last row of sizes. A draw of no weight is left out."""
    # Looking 16 random bits up among Poisson's quantiles is ten times as fast as NumPy's sampler.
    quantiles = np.searchsorted(pdtr(np.arange(10), 1), (np.arange(2**16) + 0.5) / 2**16).astype(np.uint8)

    def poisson(rows: int, columns: int) -> np.ndarray:
        bits = rng.bit_generator.random_raw(-(-rows * columns // 4)).view(np.uint16)[: rows * columns]
        return quantiles.take(bits, mode="wrap").reshape(rows, columns)

    groups, block, single = codes.max() + 1, max(16, 2**18 // len(codes)), table.astype(np.float32)
    sums = np.empty((len(table), draws))
    for start in range(0, draws, block):
        weights = poisson(len(codes), min(block, draws - start))
        if groups < len(codes):
            weights *= poisson(groups, weights.shape[1]).take(codes, axis=0)
        sums[:, start : start + block] = single @ weights.astype(np.float32)
    seeds = poisson(len(table) - 1, draws) if len(table) > 2 else np.ones((1, draws))
    below = seeds.sum(axis=0) * sums[-1]
    return (seeds * sums[:-1]).sum(axis=0)[below > 0] / below[below > 0]


def _likely_variances(totals: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
    """Draws of a ratio's variance over groups and seeds, each part by its own chi-square (Behrens-Fisher).

    `totals` has a column a group, a row of residuals for each seed, and a last row of sizes.
    """
    residuals, sizes = totals[:-1], totals[-1]
    seeds, groups = residuals.shape
    left_out = (residuals.sum(axis=1, keepdims=True) - residuals) / (sizes.sum() - sizes)
    of_groups = (groups - 1) ** 2 * left_out.mean(axis=0).var() / rng.chisquare(groups - 1, draws)
    if seeds == 1:
        return of_groups
    of_seeds = (residuals.sum(axis=1) / sizes.sum()).var() / rng.chisquare(seeds - 1, draws)
    in_both = (groups - 1) * (left_out - left_out.mean(axis=0)).var(axis=1).mean() / (seeds - 1)
    return of_groups + np.maximum(of_seeds - in_both, 0)
