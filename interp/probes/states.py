"""States as the probes take them: any (frames, width) matrix that can give some of its rows."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
import pandas as pd

from interp.errors import InterpError

CHUNK = 2048


class States(Protocol):
    """An array, a memory map or a layer of a store. It is only ever asked for ascending rows."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: Any) -> Any: ...


def as_states(states: Any) -> States:
    """Check the shape of what a user gave, without reading a store into memory."""
    if isinstance(states, pd.DataFrame | list | tuple):
        states = np.asarray(states)
    elif hasattr(states, "detach"):
        states = states.detach().float().cpu().numpy()
    if len(states.shape) != 2 or 0 in states.shape:
        raise InterpError(f"States must have the shape (frames, width), not {tuple(states.shape)}.")
    return states


def take(states: States, rows: np.ndarray) -> np.ndarray:
    """A float32 copy of some rows."""
    x = np.ascontiguousarray(states[rows], dtype=np.float32)
    if len(bad := rows[~np.isfinite(x).all(axis=1)]):
        raise InterpError(
            f"The states hold NaN or infinity (row {bad[0]}); drop such rows, or capture them again."
        )
    return x


def chunks(states: States, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """(rows, their states), a few at a time, so that memory does not grow with the corpus."""
    for start in range(0, len(rows), CHUNK):
        part = rows[start : start + CHUNK]
        yield part, take(states, part)
