"""How a speaker's token ids lay out into frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np


@dataclass(frozen=True)
class Frames:
    """The valid frames of a token stream: `codes` (frames, slots), and the index at which each starts."""

    codes: np.ndarray
    starts: np.ndarray
    invalid: int


@dataclass(frozen=True)
class Layout:
    """A frame has one token for each slot. Each slot owns a band of ids, and the bands follow `first`."""

    first: int
    bands: tuple[int, ...]
    stop: int

    @property
    def size(self) -> int:
        return len(self.bands)

    @property
    def bounds(self) -> list[int]:
        """Slot s owns the ids from `bounds[s]` up to, but not including, `bounds[s + 1]`."""
        return list(accumulate(self.bands, initial=self.first))

    def allowed(self, slot: int) -> list[int]:
        """The ids that may come at a slot, ascending. Speech may stop only between frames."""
        band = range(self.bounds[slot], self.bounds[slot + 1])
        return sorted([self.stop, *band] if slot == 0 else band)

    def tokens(self, codes: np.ndarray) -> tuple[int, ...]:
        return tuple((codes + self.bounds[:-1]).ravel().tolist())

    def frames(self, tokens: Sequence[int]) -> Frames:
        """Keep each run of tokens that fills the slots in order, so a lost token costs one frame only."""
        ids = np.asarray(tokens, dtype=np.int64)
        slots = np.searchsorted(self.bounds, ids, side="right") - 1
        order = np.arange(self.size)
        starts = np.flatnonzero(slots[: max(len(ids) - self.size + 1, 0)] == 0)
        starts = starts[(slots[starts[:, None] + order] == order).all(1)]
        gaps = np.append(starts, len(ids)) - np.append(0, starts + self.size)
        invalid = int(np.ceil(gaps / self.size).sum())
        return Frames(ids[starts[:, None] + order] - self.bounds[:-1], starts, invalid)


@dataclass(frozen=True)
class Prompt:
    """Token ids and their rotary positions. Speech goes on from the last position."""

    ids: tuple[int, ...]
    positions: tuple[int, ...]

    def extended(self, tokens: Sequence[int]) -> "Prompt":
        after = self.positions[-1] + 1
        return Prompt((*self.ids, *tokens), (*self.positions, *range(after, after + len(tokens))))
