"""Nested, cross-validated ridge for many label columns, from the folds' sums alone.

The inner folds of an outer fold are the other outer folds. So a fit that leaves folds a and b out serves
twice, and one factorisation serves every column.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.linalg.blas import sgemm, strmm
from scipy.linalg.lapack import spotrf, spotrs

from interp.probes.erasure import Eraser
from interp.probes.labels import Labels
from interp.probes.moments import Moments, Sums, pool
from interp.probes.states import States, chunks

# Per training frame, on standardised features: scikit-learn's alpha is this times the number of frames.
PENALTIES = (1e-3, 1e-2, 1e-1, 1.0, 1e1, 1e2, 1e3)

Erase = Callable[[Moments], Eraser]


@dataclass(frozen=True, eq=False)
class Linear:
    """y = (x - origin) @ weights + bias, with `weights` (width, columns)."""

    origin: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    def errors(self, held_out: Sums) -> np.ndarray:
        """Each column's sum of squared errors on a fold, without reading its frames again."""
        w, b = self.weights, self.bias
        spread = 2 * strmm(1, held_out.xx, w, lower=True) - held_out.xx.diagonal()[:, None] * w
        quadratic = np.einsum("ij,ij->j", w, spread - 2 * held_out.xy, dtype=float)
        offset = np.einsum("i,ij->j", held_out.x, w) - held_out.y
        return held_out.yy + quadratic + 2 * b * offset + held_out.n * b**2


class Ridge:
    """Ridge on the standardised states of some folds. An eraser is fitted on those same folds."""

    def __init__(self, parts: Sequence[Sums], erase: Erase | None = None) -> None:
        moments = pool(parts)
        self.eraser = erase(moments) if erase else None
        self.moments = self.eraser.moments(moments) if self.eraser else moments
        variance = self.moments.xx.diagonal()
        # Penalising a weight by its feature's variance is standardising. A constant feature gets no weight.
        self.cost = np.where(variance > self.moments.floor, variance, 1e25).astype(np.float32)

    def fit(self, penalties: np.ndarray) -> Linear:
        """Fit each column with its own penalty."""
        moments, weights = self.moments, np.empty_like(self.moments.xy)
        for penalty in np.unique(penalties):
            columns = penalties == penalty
            weights[:, columns] = spotrs(self._factor(penalty), moments.xy[:, columns], lower=True)[0]
        if self.eraser:
            weights = np.asfortranarray(self.eraser.pull_back(weights), np.float32)
        return Linear(moments.origin, weights, moments.y - np.einsum("i,ij->j", moments.x, weights))

    def _factor(self, penalty: float) -> np.ndarray:
        matrix = self.moments.xx.copy("F")
        matrix[np.diag_indices_from(matrix)] += penalty * self.cost
        factor, failed = spotrf(matrix, lower=True, clean=False, overwrite_a=True)
        # Among near copies of one feature, rounding can outweigh a small penalty; the next one up stands in.
        return self._factor(10 * penalty) if failed and penalty < PENALTIES[-1] else factor


@dataclass(frozen=True, eq=False)
class Validated:
    """`fits[k]` never saw fold k. `errors` is (folds, penalties, copies), from inside its training folds."""

    fits: list[Linear]
    errors: np.ndarray

    def best_penalty(self) -> float:
        """The penalty for a reader of the real labels that is fitted on every fold."""
        return PENALTIES[self.errors[:, :, 0].sum(axis=0).argmin()]


def cross_validate(sums: Sequence[Sums], targets: Sequence[Labels], erase: Erase | None = None) -> Validated:
    """Choose each copy's penalty inside the training folds of each fold, and fit it there."""
    outputs = np.concatenate([[labels.outputs] * labels.series.shape[1] for labels in targets])
    firsts = outputs.cumsum() - outputs

    def without(*held_out: int) -> Ridge:
        return Ridge([part for fold, part in enumerate(sums) if fold not in held_out], erase)

    errors = np.zeros((len(sums), len(PENALTIES), len(outputs)))
    for a, b in combinations(range(len(sums)), 2):
        ridge = without(a, b)
        for index, penalty in enumerate(PENALTIES):
            fit = ridge.fit(np.full(outputs.sum(), penalty))
            errors[a, index] += np.add.reduceat(fit.errors(sums[b]), firsts)
            errors[b, index] += np.add.reduceat(fit.errors(sums[a]), firsts)
    chosen = np.array(PENALTIES)[errors.argmin(axis=1)]
    return Validated([without(fold).fit(chosen[fold].repeat(outputs)) for fold in range(len(sums))], errors)


def predict(
    states: States, targets: Sequence[Labels], folds: Sequence[np.ndarray], fits: Sequence[Linear]
) -> list[np.ndarray]:
    """For each target, the held-out prediction of its `series`."""
    found = [np.empty_like(labels.series) for labels in targets]
    edges = np.cumsum([labels.series.shape[1] * labels.outputs for labels in targets])[:-1]
    for fold, fit in zip(folds, fits, strict=True):
        for rows, x in chunks(states, fold):
            x -= fit.origin
            columns = sgemm(1, fit.weights, x.T, trans_a=True).T + fit.bias.astype(np.float32)
            for labels, series, part in zip(targets, found, np.split(columns, edges, axis=1), strict=True):
                series[rows] = labels.decide(part)
    return found
