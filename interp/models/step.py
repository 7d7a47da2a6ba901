"""One decode step for a batch. All that it reads or writes is in tables on the device, with a line a row."""

import numpy as np
import torch
from torch import Tensor

from interp.models.cache import Cache
from interp.models.layout import Layout, Prompt
from interp.models.llama import Llama
from interp.models.push import Push
from interp.models.sampling import Sampling, sample


class Step:
    """`read` and `choose` never wait for the device or look at a value, so each can be a CUDA graph."""

    def __init__(
        self,
        net: Llama,
        layout: Layout,
        sampling: Sampling,
        rows: int,
        length: int,
        pushed: set[int],
        record: bool,
    ) -> None:
        self.net, self.sampling, self.record = net, sampling, record
        self.cache = Cache(net, rows, length)
        vocabulary, width = net.head.shape
        with net.head.device:
            self.tokens = torch.zeros(rows, dtype=torch.long)  # the last one, which is yet to be read
            self.places = torch.zeros(rows, 3, dtype=torch.long)  # its position, its index, and 1 if in use
            self.numbers = torch.zeros(rows, length, 2)  # by index: a uniform number, and the push's gain
            self.seen = torch.zeros(rows, vocabulary, dtype=torch.bool)
            self.sums = torch.zeros(rows, len(net.blocks) + 1 if record else 0, width + 1)
            self.rows = torch.arange(rows)
            allowed = [layout.allowed(slot) for slot in range(layout.size)]
            self.choices = (
                list(map(torch.tensor, allowed)) if sampling.grammar else [torch.arange(vocabulary)]
            )
        self.heads = [net.head[choices] for choices in self.choices] if sampling.grammar else [net.head]
        self.pushes = {layer: net.head.new_zeros(rows, width) for layer in pushed}
        self.states = net.head.new_zeros(rows, width)

    def start(self, row: int, prompt: Prompt, push: Push, uniforms: np.ndarray, gains: np.ndarray) -> None:
        """A prompt's last token goes through the step like any later one: it predicts audio."""
        last = len(prompt.ids) - 1
        self.tokens[row], self.places[row] = prompt.ids[-1], torch.tensor([prompt.positions[-1], last, 1])
        self.numbers[row, last : last + len(uniforms)] = torch.from_numpy(np.stack([uniforms, gains], axis=1))
        self.seen[row], self.sums[row] = False, 0
        self.seen[row, list(prompt.ids)] = True
        for layer, vectors in self.pushes.items():
            vectors[row] = push.vectors.get(layer, 0)

    def replace(self, row: int, last: int, length: int) -> None:
        """Drop a row, and put in its place the last one in use, which holds `length` tokens."""
        if row != last:
            self.cache.copy(last, row, length)
            for table in (
                self.tokens,
                self.places,
                self.numbers,
                self.seen,
                self.sums,
                *self.pushes.values(),
            ):
                table[row] = table[last]
        self.places[last] = 0

    def read(self, count: int, span: int) -> None:
        """Pass each row's last token through the blocks. No row has more than `span` tokens with it."""
        positions, indices = self.places[:count, 0], self.places[:count, 1]
        attend, gains = self.cache.stepper(indices, span), self._numbers(count)[:, 1:]
        for layer, x in enumerate(self.net.layers(self.tokens[:count], positions, attend)):
            if layer in self.pushes:
                x += gains * self.pushes[layer][:count]
            if self.record:
                self.sums[:count, layer] += torch.cat([x, x.float().norm(dim=1, keepdim=True)], dim=1)
        self.states[:count] = x

    def logits(self, count: int, slot: int) -> Tensor:
        """For the tokens that the slot allows; without the grammar, for all."""
        return self.net.logits(self.states[:count], self.heads[slot % len(self.heads)])

    def choose(self, count: int, slot: int) -> None:
        choices, seen = self.choices[slot % len(self.choices)], self.seen[:count]
        columns = sample(
            self.logits(count, slot), seen[:, choices], self._numbers(count)[:, 0], self.sampling
        )
        self.tokens[:count] = choices[columns]
        seen.scatter_(1, self.tokens[:count, None], True)
        self.places[:count, :2] += self.places[:count, 2:]

    def _numbers(self, count: int) -> Tensor:
        return self.numbers[self.rows[:count], self.places[:count, 1]]
