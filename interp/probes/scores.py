"""How good held-out predictions are: R² for numbers, accuracy for classes."""

import numpy as np

from interp.probes.labels import REAL, Labels
from interp.probes.splits import Design, sums_by
from interp.stats import Interval, jackknife


def metric(labels: Labels) -> str:
    return "accuracy" if labels.classes else "r2"


def scores(labels: Labels, predicted: np.ndarray) -> np.ndarray:
    """The score of each copy, pooled over all folds. A null that came out constant scores 0."""
    if labels.classes:
        return (labels.series == predicted).mean(axis=0)
    pairs = zip(labels.series.T, predicted.T, strict=True)
    error, total = np.array([(np.mean((y - p) ** 2, dtype=float), y.var(dtype=float)) for y, p in pairs]).T
    return 1 - np.divide(error, total, out=np.ones_like(total), where=total > 1e-12)


def score_interval(labels: Labels, predicted: np.ndarray, design: Design) -> Interval:
    """The score of predictions (frames,) of the real labels, with a 95% interval over groups."""
    y, ones = labels.series[:, REAL].astype(float), np.ones(len(predicted))
    if labels.classes:
        totals = sums_by(design.groups, np.column_stack([ones, y == predicted]))
        found = jackknife(lambda t: t[..., 1] / t[..., 0], totals)
    else:
        totals = sums_by(design.groups, np.column_stack([ones, y, y**2, (y - predicted) ** 2]))
        found = jackknife(lambda t: 1 - t[..., 3] / (t[..., 2] - t[..., 1] ** 2 / t[..., 0]), totals)
    lowest = 0 if labels.classes else -np.inf
    return Interval(found.value, float(np.maximum(found.low, lowest)), float(np.minimum(found.high, 1)))


def r2_within(labels: Labels, predicted: np.ndarray, design: Design) -> float:
    """R² once each clip's mean is taken from labels and predictions. NaN if no clip's labels vary."""
    y, guess = design.within_clips(np.column_stack([labels.series[:, REAL], predicted])).T
    return np.nan if labels.classes or y.var() < 1e-10 else float(1 - np.mean((y - guess) ** 2) / y.var())


def majority_floor(labels: Labels) -> float:
    """The accuracy of always naming the commonest class. NaN for numbers."""
    y = labels.series[:, REAL]
    return float(np.bincount(y).max() / len(y)) if labels.classes else np.nan
