"""Which clip and group each frame belongs to, and the folds that hold whole groups out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from interp.errors import InterpError

FOLDS = 5
FEWEST_GROUPS = 3  # one to test on, one to choose the penalty on, one to fit on


@dataclass(frozen=True, eq=False)
class Design:
    """Per frame: its clip, group and fold as codes from 0, and its time in the clip."""

    clips: np.ndarray
    groups: np.ndarray
    folds: np.ndarray
    times: np.ndarray

    @cached_property
    def members(self) -> list[np.ndarray]:
        """Each clip's rows, in order of time."""
        return np.split(np.lexsort((self.times, self.clips)), np.cumsum(np.bincount(self.clips))[:-1])

    def fold_rows(self) -> list[np.ndarray]:
        return [np.flatnonzero(self.folds == fold) for fold in range(self.folds.max() + 1)]

    def within_clips(self, values: np.ndarray) -> np.ndarray:
        """(frames, columns) values less the mean of their clip."""
        return values - means_by(self.clips, values)[self.clips]


def make_design(
    frames: int,
    groups: ArrayLike | None = None,
    clips: ArrayLike | None = None,
    times: ArrayLike | None = None,
    *,
    split: str = "group",
    seed: int = 0,
) -> Design:
    """Either of `groups` and `clips` stands in for the other. With neither, every row is its own clip."""
    if split not in ("group", "frame"):
        raise InterpError(f"There is no split '{split}'; choose group or frame.")
    clips = groups if clips is None else clips
    clip_codes = np.arange(frames) if clips is None else codes_of(clips, frames, "clips or groups")
    group_codes = clip_codes if groups is None else codes_of(groups, frames, "groups")
    count = group_codes.max() + 1
    if count < FEWEST_GROUPS:
        raise InterpError(
            f"Holding groups out takes at least {FEWEST_GROUPS}, and these frames come from {count}; "
            "add more, or group by something finer, such as the clip."
        )
    if len(np.unique(clip_codes * count + group_codes)) > clip_codes.max() + 1:
        raise InterpError("A clip lies in two groups; give each clip a name of its own, and one group.")
    if times is None:
        times = pd.Series(clip_codes).groupby(clip_codes).cumcount()
    rng = np.random.default_rng(seed)
    order = rng.permutation(frames) if split == "frame" else rng.permutation(count)[group_codes]
    return Design(clip_codes, group_codes, order % FOLDS, per_frame(times, frames, "times").astype(float))


def per_frame(values: ArrayLike, frames: int, what: str) -> np.ndarray:
    """One value for each frame, none missing."""
    array = np.asarray(values)
    if array.shape != (frames,):
        raise InterpError(f"The {what} have the shape {array.shape}; give one for each of {frames:,} frames.")
    if missing := (~np.isfinite(array) if array.dtype.kind == "f" else pd.isna(array)).sum():
        raise InterpError(
            f"{missing:,} of {frames:,} {what} are missing or infinite; fill them in, or drop those frames."
        )
    return array


def codes_of(values: ArrayLike, frames: int, what: str) -> np.ndarray:
    return pd.factorize(per_frame(values, frames, what), sort=True)[0]


def sums_by(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(codes, columns) sums of the rows of `values`, in float64."""
    return csr_array((np.ones(len(codes)), (codes, np.arange(len(codes))))) @ values


def means_by(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    return sums_by(codes, values) / np.bincount(codes)[:, None]
