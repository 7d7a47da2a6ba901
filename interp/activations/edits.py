"""Changes to the states of a pass, which every deeper layer then sees."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from interp.errors import InterpError


class Edit(Protocol):
    """Anything with a `layer` that maps the states of some frames to new ones."""

    @property
    def layer(self) -> int: ...

    def __call__(self, states: Tensor, frames: np.ndarray) -> Tensor:
        """`states` is float32 (frames, slots, width), and `frames` has their numbers in the clip."""


@dataclass(frozen=True, eq=False)
class ProjectOut:
    """Take a subspace out of every frame at `layer`.

    `subspace` is (width,) or (width, rank) vectors that span it, or an eraser from `interp.probes`, which
    keeps the states' mean where it was.
    """

    layer: int
    subspace: Any = field(repr=False)

    def __call__(self, states: Tensor, frames: np.ndarray) -> Tensor:
        if hasattr(eraser := self.subspace, "dual"):
            basis, dual, mean = (torch.tensor(x).to(states) for x in (eraser.basis, eraser.dual, eraser.mean))
        else:
            vectors = torch.as_tensor(self.subspace).to(states)
            basis = vectors.reshape(len(vectors), -1)
            dual, mean = torch.linalg.pinv(basis).T, states.new_zeros(())
        if len(basis) != states.shape[-1]:
            raise InterpError(
                f"The subspace needs the shape ({states.shape[-1]}, rank), not {tuple(basis.shape)}."
            )
        return states - (states - mean) @ dual @ basis.T


@dataclass(frozen=True, eq=False)
class Patch:
    """Put another clip's `states` in place of this one's at `layer`, from frame `start` on.

    `states` is (frames, width), or (frames, slots, width) to give each of a speaker's tokens its own.
    Those that reach past the clip's end are not used.
    """

    layer: int
    states: Any = field(repr=False)
    start: int = 0

    def __call__(self, states: Tensor, frames: np.ndarray) -> Tensor:
        source = torch.as_tensor(self.states).to(states)
        source = source[:, None] if source.ndim == 2 else source
        if source.shape[1:] not in (states.shape[1:], (1, states.shape[2])):
            raise InterpError(
                f"A patch needs the shape (frames, {states.shape[2]}); take it from this model's states."
            )
        inside = (frames >= self.start) & (frames < self.start + len(source))
        patched = states.clone()
        patched[np.flatnonzero(inside)] = source[frames[inside] - self.start]
        return patched
