"""The auxiliary input of each clip, on the encoder's frames, and the ways of spoiling it."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import torch
from joblib import hash as content_hash
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional as F

from interp.errors import InterpError
from interp.formats import reading
from interp.models.fusion_prosody import Standardiser
from interp.progress import progress
from interp.speech.audio import read_audio
from interp.speech.clip import Clip

Feature = Callable[[Clip], ArrayLike]

INPUTS = ("true", "zeroed", "shuffled", "other")
MAX_WIDTH = 1024
_SCALING_CLIPS = 1000


class Auxiliary:
    """What `feature` gives for each of `clips`, or else what its `features` file holds.

    Each column is standardised on training clips, and a NaN becomes 0, which is their mean.
    """

    def __init__(self, clips: pd.DataFrame, feature: Feature | None) -> None:
        self._values: list[Tensor] = []
        with progress("Reading the auxiliary input", len(clips)) as advance:
            for clip in clips.itertuples():
                name, values = (
                    (clip.path, feature(read_audio(clip.file))) if feature else _load(clip.features)
                )
                self._values.append(stretch(_checked(values, name), clip.frames))
                if (width := self._values[-1].shape[1]) != (first := self._values[0].shape[1]):
                    raise InterpError(
                        f"The features of {name} have {width} columns, and earlier ones {first}; "
                        "give each clip an array of shape (frames, features)."
                    )
                advance(1)
        self.width, self._splits = first, clips["split"].to_numpy()
        train = np.flatnonzero(self._splits == "train")
        standardise = Standardiser(
            torch.cat([self._values[n] for n in train[:: len(train) // _SCALING_CLIPS + 1]])
        )
        for values in self._values:
            values.copy_(standardise(values).nan_to_num())

    @property
    def key(self) -> str:
        return content_hash([values.numpy() for values in self._values])

    def read(self, rows: Sequence[int], kind: str = "true", seed: int = 0) -> Tensor:
        """(frames, width), clip after clip, as one of the `INPUTS`."""
        parts = [self._values[row] for row in rows]
        if kind == "zeroed":
            parts = [torch.zeros_like(part) for part in parts]
        elif kind == "shuffled":
            rngs = [np.random.default_rng([seed, row]) for row in rows]
            parts = [part[rng.permutation(len(part))] for part, rng in zip(parts, rngs, strict=True)]
        elif kind == "other":
            donors = self._donors(seed)[list(rows)]
            parts = [stretch(self._values[n], len(part)) for n, part in zip(donors, parts, strict=True)]
        return torch.cat(parts)

    def _donors(self, seed: int) -> np.ndarray:
        """For each clip another, from its own split unless it is alone there."""
        donors, rng = np.roll(np.arange(len(self._splits)), 1), np.random.default_rng(seed)
        for split in ("train", "test"):
            if len(ring := rng.permutation(np.flatnonzero(self._splits == split))) > 1:
                donors[ring] = np.roll(ring, 1)
        return donors


def stretch(values: Tensor, frames: int) -> Tensor:
    """(rows, width) as (frames, width). Each frame takes the nearest row, which keeps codes and variance."""
    return F.interpolate(values.T[None], frames, mode="nearest-exact")[0].T.contiguous()


def _load(file: str) -> tuple[str, np.ndarray]:
    with reading(file, "an array of numbers in a .npy file", "write it with numpy.save"):
        return file, np.lib.format.open_memmap(file, mode="r")


def _checked(values: ArrayLike, name: str) -> Tensor:
    array = np.asarray(values.detach().cpu() if isinstance(values, Tensor) else values)
    array = array[:, None] if array.ndim == 1 else array
    if array.ndim != 2 or not array.size or array.dtype.kind not in "fiub" or array.shape[1] > MAX_WIDTH:
        raise InterpError(
            f"The features of {name} are {array.dtype} of shape {array.shape}; "
            f"give numbers of shape (frames, features), with at most {MAX_WIDTH:,} features."
        )
    if (np.abs(array.astype(float)) > 1e15).any():
        raise InterpError(
            f"The features of {name} are infinite or past 1e15; write NaN where one is undefined."
        )
    return torch.from_numpy(array.astype(np.float32))
