"""Linear maps that take a set of classes, such as phones, out of the states."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve

from interp.errors import InterpError
from interp.probes.labels import make_labels
from interp.probes.moments import Moments, accumulate, pool
from interp.probes.states import as_states


@dataclass(frozen=True, eq=False)
class Eraser:
    """x -> x - (x - mean) @ dual @ basis.T. `basis` is (width, rank) and orthonormal.

    With `dual` equal to `basis` this is the orthogonal projection.
    """

    basis: np.ndarray
    dual: np.ndarray
    mean: np.ndarray

    @property
    def rank(self) -> int:
        return self.basis.shape[1]

    def __call__(self, states: np.ndarray) -> np.ndarray:
        return states - (states - self.mean) @ self.dual @ self.basis.T

    def moments(self, before: Moments) -> Moments:
        """The moments that the erased states would have."""
        xx = before.covariance()
        floor = np.maximum(before.floor, 1e-5 * xx.diagonal())
        half = xx @ self.dual
        half -= self.basis @ (self.dual.T @ half) / 2
        removed = half @ self.basis.T
        xx -= removed + removed.T
        xy = before.xy - self.basis @ (self.dual.T @ before.xy)
        xx, xy = np.asfortranarray(xx, np.float32), np.asfortranarray(xy, np.float32)
        return Moments(before.origin, before.x, before.y, xx, xy, floor)

    def pull_back(self, weights: np.ndarray) -> np.ndarray:
        """Weights that read from the original states what these read from the erased ones."""
        return weights - self.dual @ (self.basis.T @ weights)

    def share(self, vectors: np.ndarray) -> np.ndarray:
        """The share of the squared length of each set of (..., vectors, width) that lies in the subspace."""
        with np.errstate(invalid="ignore"):
            return ((vectors @ self.basis) ** 2).sum(axis=(-2, -1)) / (vectors**2).sum(axis=(-2, -1))


def fit_eraser(states: Any, classes: ArrayLike, method: str = "means") -> Eraser:
    """Fit an eraser on all rows. After either method no linear reader can tell these rows' classes apart.

    `means` projects out the differences between class means. `leace` removes the same subspace obliquely,
    which moves the states least (Belrose et al. 2023).
    """
    if method not in ("means", "leace"):
        raise InterpError(f"There is no eraser '{method}'; choose means or leace.")
    states = as_states(states)
    labels = make_labels(classes, states.shape[0], classes=True)
    moments = pool(accumulate(states, [labels], [np.arange(states.shape[0])]))
    return (class_means if method == "means" else leace)(moments, slice(None))


def class_means(moments: Moments, columns: slice) -> Eraser:
    """The subspace of the means of the classes whose one-hot labels are in `columns`."""
    shares = moments.y[columns]
    seen = np.flatnonzero(shares > 0)
    means = moments.xy[:, columns][:, seen] / shares[seen]
    commonest = shares[seen].argmax()
    differences = np.delete(means, commonest, axis=1) - means[:, [commonest]]
    vectors, sizes, _ = np.linalg.svd(differences, full_matrices=False)
    basis = vectors[:, sizes > 1e-5 * sizes.max(initial=0)]
    return Eraser(basis, basis, moments.origin + moments.x)


def leace(moments: Moments, columns: slice) -> Eraser:
    plain = class_means(moments, columns)
    covariance = moments.covariance()
    variance = covariance.diagonal()
    scale = np.sqrt(np.where(variance > moments.floor, variance, variance.max()))[:, None]
    # Layer norm leaves one direction with no variance, so the inverse needs a little help.
    correlation = covariance / scale / scale.T + 1e-4 * np.eye(len(scale))
    whitened = solve(correlation, plain.basis / scale, assume_a="sym") / scale
    return Eraser(plain.basis, whitened @ np.linalg.inv(plain.basis.T @ whitened), plain.mean)


def random_subspace(moments: Moments, rank: int, seed: int) -> Eraser:
    basis = np.linalg.qr(np.random.default_rng([seed, 2]).normal(size=(len(moments.x), rank)))[0]
    return Eraser(basis, basis, moments.origin + moments.x)
