"""The decode loop. Each row has its own prompt, push and seed; finished rows leave and waiting ones join."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from interp.models.cache import Cache, rows_that_fit
from interp.models.layout import Layout, Prompt
from interp.models.llama import Llama
from interp.models.push import Push
from interp.models.sampling import Sampling, sample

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
    uniforms: np.ndarray
    gains: np.ndarray
    tokens: list[int] = field(default_factory=list)
    frames: list[Tensor] = field(default_factory=list)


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
    net, left = Llama(lm), dict(enumerate(requests))
    length = max(len(request.prompt.ids) + layout.size * request.cap for request in requests)
    rows = min(len(requests), batch_size or min(rows_that_fit(net, length), _MOST_ROWS[net.head.device.type]))
    while left:
        try:
            for index, generation in _Batch(net, layout, sampling, dict(left), rows, length, record).run():
                del left[index]
                yield index, generation
        except torch.OutOfMemoryError:
            if rows == 1:
                raise
            rows //= 2


class _Batch:
    def __init__(
        self,
        net: Llama,
        layout: Layout,
        sampling: Sampling,
        requests: dict[int, Request],
        rows: int,
        length: int,
        record: bool,
    ) -> None:
        self.net, self.layout, self.sampling, self.record = net, layout, sampling, record
        self.device = net.head.device
        self.waiting = deque(requests.items())
        self.rows: list[_Row] = []
        self.cache = Cache(net, rows, length)
        vocabulary, width = net.head.shape
        self.seen = torch.empty(rows, vocabulary, dtype=torch.bool, device=self.device)
        pushed = {layer for request in requests.values() if request.push for layer in request.push.vectors}
        self.pushes = {layer: net.head.new_empty(rows, width) for layer in pushed}
        self.sums = torch.empty(rows, len(net.blocks) + 1 if record else 0, width + 1, device=self.device)
        if sampling.grammar:
            self.choices = [
                torch.tensor(layout.allowed(slot), device=self.device) for slot in range(layout.size)
            ]
            self.heads = [net.head[choices] for choices in self.choices]
        else:
            self.choices = [torch.arange(vocabulary, device=self.device)] * layout.size
            self.heads = [net.head] * layout.size

    def run(self) -> Iterator[tuple[int, Generation]]:
        # Rows join only between frames, so all are at the same slot and share one slice of the head.
        while self.rows or self.waiting:
            self._admit()
            for slot in range(self.layout.size):
                for row, token in zip(self.rows, self._step(slot).tolist(), strict=True):
                    row.tokens.append(token)
                if self.record and slot == self.layout.size - 1:
                    for row, sums in zip(self.rows, self.sums, strict=False):
                        row.frames.append(sums.cpu() / self.layout.size)
                    self.sums.zero_()
                yield from self._retire()
                if not self.rows:
                    break

    def _admit(self) -> None:
        first = len(self.rows)
        while self.waiting and len(self.rows) < len(self.seen):
            index, request = self.waiting.popleft()
            place, size, push = len(self.rows), self.layout.size, request.push or Push({})
            uniforms = np.random.default_rng(request.seed).random(size * request.cap, dtype=np.float32)
            self.rows.append(
                _Row(index, request, uniforms, push.gains(len(uniforms), size * request.expected))
            )
            self.seen[place], self.sums[place] = False, 0
            self.seen[place, list(request.prompt.ids)] = True
            for layer, vectors in self.pushes.items():
                vectors[place] = push.vectors.get(layer, 0)
        if joined := self.rows[first:]:
            self.cache.prefill([row.request.prompt for row in joined], first)

    def _step(self, slot: int) -> Tensor:
        """One token for each row. A prompt's last token comes through here too: it predicts audio."""
        count, places, numbers = len(self.rows), [], []
        for row in self.rows:
            prompt, made = row.request.prompt, len(row.tokens)
            last = row.tokens[-1] if made else prompt.ids[-1]
            places.append((last, prompt.positions[-1] + made, len(prompt.ids) - 1 + made))
            numbers.append((row.uniforms[made], row.gains[made]))
        ids, positions, lengths = torch.tensor(places, device=self.device).T
        uniforms, gains = torch.tensor(numbers, dtype=torch.float32, device=self.device).T
        attend = self.cache.stepper(lengths, max(length for *_, length in places))

        for layer, x in enumerate(self.net.layers(ids, positions, attend)):
            if layer in self.pushes:
                x += gains[:, None] * self.pushes[layer][:count]
            if self.record:
                self.sums[:count, layer] += torch.cat([x, x.float().norm(dim=1, keepdim=True)], dim=1)
        choices = self.choices[slot]
        logits = self.net.logits(x, self.heads[slot])
        tokens = choices[sample(logits, self.seen[:count, choices], uniforms, self.sampling)]
        self.seen[:count].scatter_(1, tokens[:, None], True)
        return tokens

    def _retire(self) -> Iterator[tuple[int, Generation]]:
        for place in reversed(range(len(self.rows))):
            row = self.rows[place]
            ended = row.tokens[-1] == self.layout.stop
            if not ended and len(row.tokens) < len(row.uniforms):
                continue
            last = self.rows.pop()
            if last is not row:
                self.rows[place] = last
                self.cache.copy(len(self.rows), place)
                for table in (self.seen, self.sums, *self.pushes.values()):
                    table[place] = table[len(self.rows)]
            frames = torch.stack(row.frames) if row.frames else None
            recorded = () if frames is None else (frames[..., :-1], frames[..., -1])
            tokens = tuple(row.tokens[: len(row.tokens) - ended])
            yield row.index, Generation(tokens, "end" if ended else "length", *recorded)
