"""CUDA graphs: a step's hundreds of small kernels, launched as one."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import torch

_BATCH_SIZES = (1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192, 256)


def can_capture(device: torch.device) -> bool:
    return device.type == "cuda"


@cache
def _stream(device: torch.device) -> Any:
    """All captures share one, since each stream keeps working memory of its own."""
    return torch.cuda.Stream(device)


class Graphs:
    """Runs functions that work in place on tensors that never move, and read nothing back to the host.

    On a GPU, the first call with given arguments runs plainly and is then captured; later ones replay it.
    """

    def __init__(self, device: torch.device) -> None:
        self.device, self.capturing = device, can_capture(device)
        self.captured: dict[tuple[object, ...], Any] = {}

    def batch_size(self, rows: int, most: int) -> int:
        """Graphs are kept for a few sizes only, so some rows run idle."""
        return min(most, next((n for n in _BATCH_SIZES if n >= rows), most)) if self.capturing else rows

    def run(self, function: Callable[..., None], *sizes: int) -> None:
        key = (function.__name__, *sizes)
        if key in self.captured:
            return self.captured[key].replay()
        function(*sizes)
        if self.capturing:
            try:
                self.captured[key] = self._capture(function, sizes)
            except RuntimeError as error:
                self.capturing = False
                cause = str(error).partition("\n")[0]
                warnings.warn(
                    f"Decoding without CUDA graphs, as capturing one failed ({cause}).", stacklevel=2
                )

    def _capture(self, function: Callable[..., None], sizes: tuple[int, ...]) -> Any:
        graph = torch.cuda.CUDAGraph()
        # No result outlives its graph's replay, so all can share the first one's working memory.
        pool = next((first.pool() for first in self.captured.values()), None)
        # The outer stream is restored even when a failed capture leaves the inner one current.
        with torch.cuda.device(self.device), torch.cuda.stream(torch.cuda.current_stream()):  # noqa: SIM117
            with torch.cuda.graph(graph, pool, _stream(self.device), capture_error_mode="thread_local"):
                function(*sizes)
        return graph
