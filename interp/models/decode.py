"""The decode loop. Each row has its own prompt, push and seed; finished rows leave and waiting ones join."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from interp.models.cache import paged, rows_that_fit
from interp.models.graphs import Graphs
from interp.models.layout import Layout, Prompt
from interp.models.llama import Llama
from interp.models.push import Push
from interp.models.sampling import Sampling
from interp.models.step import Step

_MOST_ROWS = {"cpu": 64, "cuda": 256}


@dataclass(frozen=True)
class Request:
    """`cap` and `expected` are the most frames allowed, and the number that the text should take."""

    prompt: Prompt
    seed: int
    cap: int
    expected: int
    push: Push | None = None


@dataclass(frozen=True)
class Generation:
    """`stop` is `end` or `length`, and `tokens` leaves out the stop token.

    When recorded, `states` (frames, layers + 1, width) and `norms` (frames, layers + 1) are means over the
    positions that predict each frame's tokens.
    """

    tokens: tuple[int, ...]
    stop: str
    states: Tensor | None = None
    norms: Tensor | None = None


@dataclass
class _Row:
    index: int
    request: Request
    tokens: list[int] = field(default_factory=list)
    frames: list[Tensor] = field(default_factory=list)

    @property
    def length(self) -> int:
        return len(self.request.prompt.ids) + len(self.tokens)


@torch.inference_mode()
def generate(
    lm: Any,
    layout: Layout,
    requests: Sequence[Request],
    sampling: Sampling,
    *,
    batch_size: int | None = None,
    record: bool = False,
) -> Iterator[tuple[int, Generation]]:
    """Yield (index of the request, its generation) as each finishes. Out of GPU memory, the batch halves."""
    if not requests:
        return
    # The longest go first, so that the batch stays full until near the end.
    net, left = Llama(lm), dict(sorted(enumerate(requests), key=lambda pair: -pair[1].expected))
    length = max(len(request.prompt.ids) + layout.size * request.cap for request in requests)
    pushed = {layer for request in requests if request.push for layer in request.push.vectors}
    rows = min(len(requests), batch_size or min(rows_that_fit(net, length), _MOST_ROWS[net.head.device.type]))
    while left:
        try:
            for index, generation in _Batch(
                Step(net, layout, sampling, rows, length, pushed, record), layout, dict(left)
            ).run():
                del left[index]
                yield index, generation
        except torch.OutOfMemoryError:
            if rows == 1:
                raise
            rows //= 2


class _Batch:
    """Keeps the rows in use at the front of a step's tables."""

    def __init__(self, step: Step, layout: Layout, requests: dict[int, Request]) -> None:
        self.step, self.layout, self.graphs = step, layout, Graphs(step.tokens.device)
        self.waiting = deque(requests.items())
        self.rows: list[_Row] = []

    def run(self) -> Iterator[tuple[int, Generation]]:
        # Rows join only between frames, so all are at the same slot and share one slice of the head.
        step, size = self.step, self.layout.size
        while self.rows or self.waiting:
            self._admit()
            longest = max(row.length for row in self.rows)
            for slot in range(size):
                count = self.graphs.batch_size(len(self.rows), len(step.tokens))
                self.graphs.run(step.read, count, paged(longest + slot))
                self.graphs.run(step.choose, count, slot)
                tokens = step.tokens.tolist()
                for row, token in zip(self.rows, tokens, strict=False):
                    row.tokens.append(token)
                if step.record and slot == size - 1:
                    for row, sums in zip(self.rows, step.sums[:count].cpu(), strict=False):
                        row.frames.append(sums / size)
                    step.sums.zero_()
                if slot == size - 1 or self.layout.stop in tokens[: len(self.rows)]:
                    yield from self._retire()
                if not self.rows:
                    break

    def _admit(self) -> None:
        first, size = len(self.rows), self.layout.size
        while self.waiting and len(self.rows) < len(self.step.tokens):
            index, request = self.waiting.popleft()
            push = request.push or Push({})
            uniforms = np.random.default_rng(request.seed).random(size * request.cap, dtype=np.float32)
            gains = push.gains(len(uniforms), size * request.expected)
            self.step.start(len(self.rows), request.prompt, push, uniforms, gains)
            self.rows.append(_Row(index, request))
        if len(self.rows) > first:
            self.step.cache.prefill([row.request.prompt for row in self.rows], first)

    def _retire(self) -> Iterator[tuple[int, Generation]]:
        for place in reversed(range(len(self.rows))):
            row = self.rows[place]
            ended = row.tokens[-1] == self.layout.stop
            if not ended and len(row.tokens) < self.layout.size * row.request.cap:
                continue
            self.step.replace(place, len(self.rows) - 1, self.rows[-1].length)
            self.rows[place] = self.rows[-1]
            self.rows.pop()
            frames = torch.stack(row.frames) if row.frames else None
            recorded = () if frames is None else (frames[..., :-1], frames[..., -1])
            tokens = tuple(row.tokens[: len(row.tokens) - ended])
            yield row.index, Generation(tokens, "end" if ended else "length", *recorded)
