"""A target and its null copies, held side by side so that one fit serves them all."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from interp.errors import InterpError
from interp.probes.baselines import time_features
from interp.probes.splits import Design, per_frame

REAL, SHUFFLED_LABELS, SHUFFLED_STATES, FIRST_SWAP = range(4)
MOST_CLASSES = 200


@dataclass(frozen=True, eq=False)
class Labels:
    """`series` is (frames, copies): the real labels, then any nulls.

    It holds codes into `classes` or, where there are none, numbers less `mean` and over `scale`.
    """

    series: np.ndarray
    classes: tuple[str, ...] = ()
    mean: float = 0.0
    scale: float = 1.0

    @property
    def outputs(self) -> int:
        """How many columns of the regression one copy takes."""
        return len(self.classes) or 1

    def columns(self, rows: np.ndarray) -> np.ndarray:
        """(rows, copies * outputs) regression targets. Classes are one-hot."""
        if not self.classes:
            return self.series[rows]
        return np.eye(self.outputs, dtype=np.float32)[self.series[rows]].reshape(len(rows), -1)

    def decide(self, columns: np.ndarray) -> np.ndarray:
        """The inverse of `columns`, for predictions."""
        return columns.reshape(len(columns), -1, self.outputs).argmax(axis=2) if self.classes else columns

    def restore(self, values: np.ndarray) -> np.ndarray:
        """Values like those of `series` as class names, or in the target's own units."""
        return (
            np.array(self.classes)[values] if self.classes else self.mean + self.scale * values.astype(float)
        )


def make_labels(target: ArrayLike, frames: int, classes: bool | None = None) -> Labels:
    """Numbers are read as amounts and anything else as classes, unless `classes` says otherwise."""
    values = per_frame(pd.Series(per_frame(target, frames, "labels")).infer_objects(), frames, "labels")
    numeric = values.dtype.kind in "fiu"
    if (values == values[0]).all() or (numeric and np.ptp(values) <= 1e-12 * np.abs(values).max()):
        raise InterpError(f"The target is constant (always {values[0]}); choose one that varies.")
    if numeric and not classes:
        mean, scale = float(values.mean(dtype=float)), float(values.std(dtype=float))
        return Labels(((values.astype(float) - mean) / scale).astype(np.float32)[:, None], (), mean, scale)
    names, codes = np.unique(values.astype(str), return_inverse=True)
    if len(names) > MOST_CLASSES:
        raise InterpError(
            f"The target has {len(names):,} classes; merge them to {MOST_CLASSES} at most, or give numbers."
        )
    return Labels(codes.astype(np.uint8)[:, None], tuple(map(str, names)))


def with_nulls(labels: Labels, design: Design, shuffles: int, seed: int) -> Labels:
    """Add the two frame shuffles, and `shuffles` copies whose series are swapped between clips."""
    if shuffles < 0:
        raise InterpError(f"The number of shuffles must be 0 or more, not {shuffles}.")
    rng, real = np.random.default_rng([seed, 1]), labels.series[:, REAL]
    series = np.empty((len(real), FIRST_SWAP + shuffles), real.dtype, order="F")
    series[:, REAL], series[:, SHUFFLED_LABELS] = real, rng.permutation(real)
    # Dealing a fold's states out to its labels pairs them as dealing out the labels does, at no second Gram.
    for rows in design.fold_rows():
        series[rows, SHUFFLED_STATES] = rng.permutation(real[rows])
    drift = np.zeros_like(real) if labels.classes else _drift(real, design)
    swapper = _Swapper(design)
    for copy in range(FIRST_SWAP, series.shape[1]):
        series[:, copy] = drift + (real - drift)[swapper.draw(rng)]
    return Labels(series, labels.classes, labels.mean, labels.scale)


def _drift(values: np.ndarray, design: Design) -> np.ndarray:
    """The course over time that all clips share. It stays in place, as stretching would bend it."""
    features = time_features(design)
    weights = np.linalg.lstsq(design.within_clips(features), design.within_clips(values[:, None]), 1e-6)[0]
    return (features @ weights)[:, 0].astype(values.dtype)


class _Swapper:
    """Each group takes the clips of one group, in a new order, so nulls cluster as the real labels do."""

    def __init__(self, design: Design) -> None:
        self.clips = design.clips
        self.lengths = np.bincount(design.clips)
        self.first_row = self.lengths.cumsum() - self.lengths
        self.rows = np.concatenate(design.members)
        self.progress = np.empty(len(self.rows))
        self.progress[self.rows] = (_ranks(self.lengths) + 0.5) / self.lengths.repeat(self.lengths)
        self.group = design.groups[self.rows[self.first_row]]
        self.sizes = np.bincount(self.group)
        self.first_clip = self.sizes.cumsum() - self.sizes
        self.rank = np.empty(len(self.group), int)
        self.rank[np.argsort(self.group, kind="stable")] = _ranks(self.sizes)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """For each row, the row whose label it takes. A smaller group's clips are used more than once."""
        giver = rng.permutation(len(self.sizes))[self.group]
        dealt = np.lexsort((rng.random(len(self.group)), self.group))
        donor = dealt[self.first_clip[giver] + self.rank % self.sizes[giver]][self.clips]
        return self.rows[self.first_row[donor] + (self.progress * self.lengths[donor]).astype(int)]


def _ranks(sizes: np.ndarray) -> np.ndarray:
    """0, 1, ... within each of consecutive runs of these sizes."""
    return np.arange(sizes.sum()) - (sizes.cumsum() - sizes).repeat(sizes)
