"""Style labels from pooled states, and measures of how a partition lies in a space."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import silhouette_score
from sklearn.metrics.pairwise import cosine_distances
from sklearn.preprocessing import SplineTransformer, normalize

from interp.probes.splits import means_by

CLUSTERS, STARTS = 30, 10
COLLAPSED = 0.85  # of the variance in ten components; the paper's collapsed layer has 0.92, the rest 0.57
_KNOTS, _ROWS_A_KNOT, _ROWS_A_CLUSTER, _FEWEST = 6, 25, 8, 6


@dataclass(frozen=True, eq=False)
class Clustering:
    """Each row's cluster and its distance to that centre, in the (rows, width) `points` that were cut."""

    labels: np.ndarray
    distances: np.ndarray
    points: np.ndarray


def usual_clusters(training_rows: int) -> int:
    """30, or as many as leave eight training rows to each, but at least six."""
    return min(CLUSTERS, max(_FEWEST, training_rows // _ROWS_A_CLUSTER))


def style_clusters(
    states: np.ndarray,
    seconds: np.ndarray,
    training: np.ndarray,
    clusters: int = CLUSTERS,
    *,
    erase: bool = True,
    seed: int = 0,
) -> Clustering:
    """Normalise, take out the mean for each length, and run K-means, all fitted on the `training` mask.

    Rows are first sorted by their contents, so the partition is the same in whatever order they come.
    """
    states = np.ascontiguousarray(states)
    contents = states.view(f"V{states.shape[1] * states.itemsize}").ravel()
    order = np.argsort(seconds, kind="stable")
    order = order[np.argsort(contents[order], kind="stable")]
    points, fitted = normalize(states[order].astype(float), copy=False), training[order]
    if erase:
        basis = _length_basis(np.log(seconds[order]), fitted)
        points -= basis @ np.linalg.lstsq(basis[fitted], points[fitted], rcond=1e-8)[0]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # fewer distinct rows than K
        means = KMeans(clusters, n_init=STARTS, random_state=seed, copy_x=False).fit(points[fitted])
    back = np.argsort(order)
    distances = means.transform(points)[back]
    return Clustering(distances.argmin(axis=1), distances.min(axis=1), points[back])


def _length_basis(lengths: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Cubic B-splines with knots at the training lengths' quantiles, and level beyond the last."""
    count = int(np.clip(fitted.sum() // _ROWS_A_KNOT, 2, _KNOTS))
    knots = np.unique(np.quantile(lengths[fitted], np.linspace(0, 1, count)))
    if len(knots) < 2:
        return np.ones((len(lengths), 1))
    return SplineTransformer(knots=knots[:, None]).fit(lengths[fitted, None]).transform(lengths[:, None])


def top_variance(points: np.ndarray, components: int = 10) -> float:
    """The share of the variance that the first principal components carry."""
    values = np.linalg.eigvalsh(np.atleast_2d(np.cov(points.T)))
    return float(values[-components:].sum() / values.sum()) if values.sum() > 1e-20 else 1.0


def eta_squared(values: ArrayLike, groups: ArrayLike) -> np.ndarray:
    """For each column of values, the share of its variance that lies between the groups; NaN without any."""
    codes = pd.factorize(np.asarray(groups))[0]
    centred = np.asarray(values, float).reshape(len(codes), -1)
    centred = centred - centred.mean(axis=0)
    total = (centred**2).sum(axis=0)
    return np.bincount(codes) @ means_by(codes, centred) ** 2 / np.where(total > 1e-20, total, np.nan)


def nearest_rows(labels: np.ndarray, distances: np.ndarray, most: int) -> np.ndarray:
    """The rows nearest each cluster's centre, up to `most` of each."""
    return np.flatnonzero(pd.Series(distances).groupby(labels).rank(method="first") <= most)


def coherence(points: np.ndarray, labels: np.ndarray, seed: int = 0) -> tuple[float, float, float]:
    """The cosine silhouette, the same with labels shuffled, and mean distance between over within."""
    if not 1 < len(set(labels)) < len(labels):
        return np.nan, np.nan, np.nan
    distances, same = cosine_distances(points), labels[:, None] == labels
    real, shuffled = (
        float(silhouette_score(distances, each, metric="precomputed"))
        for each in (labels, np.random.default_rng(seed).permutation(labels))
    )
    within = distances[same].sum(dtype=float) / (same.sum() - len(labels))
    return real, shuffled, float(distances[~same].mean(dtype=float) / within) if within > 0 else np.nan
