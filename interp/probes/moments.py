"""One pass over the states gives each fold's sums, and every later fit works on those alone.

The products go through SciPy's BLAS, which unlike NumPy's has the symmetric routines, at half the cost.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import sgemm, ssyrk

from interp.errors import InterpError
from interp.probes.labels import Labels
from interp.probes.states import States, chunks, take


@dataclass(frozen=True, eq=False)
class Sums:
    """Sums over `n` frames of states x (less `origin`) and label columns y. `xx` has its lower half only."""

    origin: np.ndarray
    n: int
    norm: float
    x: np.ndarray
    y: np.ndarray
    xx: np.ndarray
    xy: np.ndarray
    yy: np.ndarray


@dataclass(frozen=True, eq=False)
class Moments:
    """Means and covariances of some folds together. `xx` has its lower half only.

    `floor` is the variance below which a feature's is rounding error.
    """

    origin: np.ndarray
    x: np.ndarray
    y: np.ndarray
    xx: np.ndarray
    xy: np.ndarray
    floor: np.ndarray

    def covariance(self) -> np.ndarray:
        """The whole of `xx`, in float64."""
        return np.add(np.tril(self.xx), np.tril(self.xx, -1).T, dtype=float)


def accumulate(states: States, targets: Sequence[Labels], folds: Sequence[np.ndarray]) -> list[Sums]:
    """The sums of each fold's rows, with the columns of all `targets` side by side."""
    frames, width = states.shape
    # Float32 sums of squares lose a feature whose mean dwarfs its spread, unless it is shifted first.
    sample = take(states, np.arange(0, frames, max(1, frames // 256)))
    origin = sample.mean(axis=0, dtype=float).astype(np.float32)
    outputs = sum(labels.series.shape[1] * labels.outputs for labels in targets)
    found = []
    for fold in folds:
        xx, xy = np.zeros((width, width), np.float32, "F"), np.zeros((width, outputs), np.float32, "F")
        norm, sx, sy, yy = 0.0, np.zeros(width), np.zeros(outputs), np.zeros(outputs)
        for rows, x in chunks(states, fold):
            y = np.hstack([labels.columns(rows) for labels in targets])
            norm += np.sqrt(np.einsum("ij,ij->i", x, x)).sum(dtype=float)
            x -= origin
            xx = ssyrk(1, x.T, beta=1, c=xx, lower=True, overwrite_c=True)
            xy = sgemm(1, x.T, y.T, beta=1, c=xy, trans_b=True, overwrite_c=True)
            sx += x.sum(axis=0, dtype=float)
            sy += y.sum(axis=0, dtype=float)
            yy += np.einsum("ij,ij->j", y, y, dtype=float)
        if not np.isfinite(xx.diagonal()).all():
            raise InterpError("The states are too large to square in float32; scale them down.")
        found.append(Sums(origin, len(fold), norm, sx, sy, xx, xy, yy))
    return found


def pool(parts: Sequence[Sums]) -> Moments:
    n = sum(part.n for part in parts)
    x, y = np.sum([part.x for part in parts], axis=0) / n, np.sum([part.y for part in parts], axis=0) / n
    xx, xy = parts[0].xx.copy("F"), parts[0].xy.copy("F")
    for part in parts[1:]:
        xx += part.xx
        xy += part.xy
    floor = 1e-5 * xx.diagonal() / n
    xx = ssyrk(-1, x[:, None], beta=1 / n, c=xx, lower=True, overwrite_c=True)
    xy = sgemm(-1, x[:, None], y[None], beta=1 / n, c=xy, overwrite_c=True)
    return Moments(parts[0].origin, x, y, xx, xy, floor)
