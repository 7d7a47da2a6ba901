"""Intrinsic dimension, with each point and each of its neighbours from a different clip.

Frames of one clip lie along a curve. Left together they pull the estimate towards 1; and if only the
point's own clip is excluded, its neighbours are adjacent frames of one other clip, at nearly the same
distance, which sends it far too high. So each draw takes one frame a clip, and draws are pooled.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from interp.errors import InterpError
from interp.probes.splits import codes_of, sums_by
from interp.probes.states import CHUNK, as_states, chunks
from interp.stats import Interval, jackknife

NEIGHBOURS = 10
FEWEST_CLIPS = 20
MOST_FRAMES = 20_000
MOST_DRAWS = 40
ESTIMATORS = ("twonn", "mle", "participation")
_UNKNOWN = Interval(np.nan, np.nan, np.nan)


@dataclass(frozen=True, eq=False)
class Dimension:
    """`value`, `low` and `high` are those of `twonn`.

    `all_frames` has the same estimators with no regard to clips, as papers report them. `scales` has
    TwoNN on ever fewer points, and so at ever greater distances: a true manifold shows a plateau.
    """

    twonn: Interval
    mle: Interval
    participation: Interval
    all_frames: dict[str, Interval] = field(repr=False)
    scales: pd.DataFrame = field(repr=False)

    value = property(lambda self: self.twonn.value)
    low = property(lambda self: self.twonn.low)
    high = property(lambda self: self.twonn.high)


@dataclass(frozen=True, eq=False)
class _Cloud:
    """Per point: its clip, its neighbours' distances, its squared norm, its mean squared inner product."""

    clips: np.ndarray
    distances: np.ndarray
    norms: np.ndarray
    products: np.ndarray


def intrinsic_dimension(
    X: Any,
    groups: ArrayLike | None = None,
    *,
    transform: Callable[[np.ndarray], np.ndarray] | None = None,
    seed: int = 0,
) -> Dimension:
    """The dimension of `X` (frames, width), where `groups` names each frame's clip.

    `transform`, such as an eraser, is applied to the states as they are read. Intervals are over clips.
    """
    states = as_states(X)
    frames, rng = states.shape[0], np.random.default_rng(seed)
    clips = np.arange(frames) if groups is None else codes_of(groups, frames, "groups")
    sizes = np.bincount(clips)
    if len(sizes) < FEWEST_CLIPS:
        raise InterpError(f"Dimension takes at least {FEWEST_CLIPS} clips, not {len(sizes)}; add more.")

    def read(rows: np.ndarray) -> np.ndarray:
        points = np.empty((len(rows), states.shape[1]), np.float32)
        for part, x in chunks(states, rows):
            points[np.searchsorted(rows, part)] = transform(x) if transform else x
        return points

    chosen = rng.permutation(len(sizes))[:MOST_FRAMES]
    count = max(1, min(MOST_DRAWS, round(sizes.mean()), MOST_FRAMES // len(chosen)))
    dealt, first = np.lexsort((rng.random(frames), clips)), sizes.cumsum() - sizes
    halvings = max(1, int(np.log2(len(chosen) / FEWEST_CLIPS)) + 1)
    by_scale: list[list[_Cloud]] = [[] for _ in range(min(halvings, 6))]
    for draw in range(count):
        rows = np.sort(dealt[first[chosen] + draw % sizes[chosen]])
        points = read(rows)
        order = rng.permutation(_distinct(points))
        for halving, clouds in enumerate(by_scale):
            parts = np.array_split(order, 2**halving)
            clouds += [_cloud(points[part], clips[rows[part]]) for part in parts if len(part) > NEIGHBOURS]
    if not by_scale[0]:
        raise InterpError("Nearly all of the states are copies of a few; dimension takes distinct points.")

    found = whole = _estimate(by_scale[0])
    if sizes.max() > 1:
        rows = np.sort(np.argsort(rng.permutation(len(sizes))[clips], kind="stable")[:MOST_FRAMES])
        points = read(rows)
        distinct = _distinct(points)
        points = points[distinct]
        whole = _estimate([_cloud(points, clips[rows[distinct]])])
    scales = pd.DataFrame([_scale(clouds) for clouds in by_scale if clouds])
    return Dimension(found["twonn"], found["mle"], found["participation"], whole, scales)


def _distinct(points: np.ndarray) -> np.ndarray:
    """The first of each set of equal rows. A distance of zero has no logarithm."""
    return np.flatnonzero(~pd.Series([hash(row.tobytes()) for row in points]).duplicated())


def _cloud(points: np.ndarray, clips: np.ndarray) -> _Cloud:
    """Exact nearest neighbours. Each block of the distance matrix serves its rows and its columns."""
    points -= points.mean(axis=0, dtype=float).astype(np.float32)
    norms = np.einsum("ij,ij->i", points, points)
    nearest, products = np.full((len(points), NEIGHBOURS), np.inf, np.float32), np.zeros(len(points))
    blocks = [slice(start, start + CHUNK) for start in range(0, len(points), CHUNK)]
    for a, b in combinations_with_replacement(blocks, 2):
        inner = points[a] @ points[b].T
        squared = _squared_distances(inner, norms[a], norms[b], a == b)
        # Where two points all but coincide, float32 leaves only rounding error of their distance.
        if len(close := np.flatnonzero(squared.min(axis=1) < 1e-3 * norms[a])):
            x, y = points[a][close].astype(float), points[b].astype(float)
            exact = _squared_distances(x @ y.T, (x * x).sum(axis=1), (y * y).sum(axis=1), False)
            squared[close] = np.where(np.isinf(squared[close]), np.inf, exact)
        if a == b:
            np.fill_diagonal(inner, 0)
        inner = np.square(inner / norms.mean(), out=inner)
        for side, axis in [(a, 1)] if a == b else [(a, 1), (b, 0)]:
            both = np.hstack([nearest[side], squared if axis else squared.T])
            both.partition(NEIGHBOURS - 1, axis=1)
            nearest[side] = both[:, :NEIGHBOURS]
            products[side] += inner.sum(axis=axis)
    distances = np.sqrt(np.maximum(np.sort(nearest, axis=1), 1e-14 * norms.mean(), dtype=float))
    return _Cloud(clips, distances, norms, products * float(norms.mean()) ** 2 / (len(points) - 1))


def _squared_distances(inner: np.ndarray, rows: np.ndarray, columns: np.ndarray, same: bool) -> np.ndarray:
    squared = -2 * inner
    squared += rows[:, None]
    squared += columns
    if same:
        np.fill_diagonal(squared, np.inf)
    return squared


def _estimate(clouds: Sequence[_Cloud]) -> dict[str, Interval]:
    clips = np.unique(np.concatenate([cloud.clips for cloud in clouds]), return_inverse=True)[1]
    logs = np.log(np.concatenate([cloud.distances for cloud in clouds]))
    norms = np.concatenate([cloud.norms for cloud in clouds])
    products = np.concatenate([cloud.products for cloud in clouds])
    ones = np.ones(len(clips))

    def ratio(top: np.ndarray, bottom: np.ndarray) -> Interval:
        totals = sums_by(clips, np.column_stack([top, bottom]))
        return jackknife(lambda t: t[..., 0] / t[..., 1], totals) if bottom.any() else _UNKNOWN

    # TwoNN (Facco et al. 2017) by maximum likelihood, with the largest tenth of the ratios censored.
    second = logs[:, 1] - logs[:, 0]
    cut = np.quantile(second, 0.9, method="lower")
    # A point is in a pair twice over, which its term must show for the jackknife to see its whole effect.
    moments = sums_by(clips, np.column_stack([ones, norms, 2 * products - products.mean()]))
    return {
        "twonn": ratio(second <= cut, np.minimum(second, cut)),
        "mle": ratio(ones, (logs[:, -1:] - logs[:, :-1]).mean(axis=1)),  # Levina and Bickel 2005, pooled
        "participation": jackknife(lambda t: t[..., 1] ** 2 / (t[..., 0] * t[..., 2]), moments),
    }


def _scale(clouds: Sequence[_Cloud]) -> dict[str, float]:
    found = _estimate(clouds)["twonn"]
    return {
        "points": round(np.mean([len(cloud.clips) for cloud in clouds])),
        "distance": float(np.concatenate([cloud.distances[:, :2] for cloud in clouds]).mean()),
        "twonn": found.value,
        "twonn_low": found.low,
        "twonn_high": found.high,
    }
