"""The key-value cache of the decode loop: allocated once, with the live rows at its front."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from interp.models.layout import Prompt
from interp.models.llama import Attend, Llama

_PAGE = 64  # rows are read in whole pages, so that a longer batch mate doesn't change the order of a sum
_PREFILL_TOKENS = 1024
_CPU_BYTES = 2.0**30
_GPU_SHARE = 0.7


def rows_that_fit(net: Llama, length: int) -> int:
    """How many rows of `length` tokens the cache may hold: 1 GiB on a CPU, most free memory on a GPU."""
    device, budget = net.head.device, _CPU_BYTES
    if device.type == "cuda":
        spare = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        budget = _GPU_SHARE * (torch.cuda.mem_get_info(device)[0] + spare)
    token = 2 * sum(block.key_heads for block in net.attending) * net.head_width * net.head.element_size()
    return max(1, int(budget // (token * paged(length))))


class Cache:
    def __init__(self, net: Llama, rows: int, length: int) -> None:
        self.net = net
        self.layers = [
            net.head.new_empty(rows, 2, block.key_heads, paged(length), net.head_width)
            for block in net.attending
        ]

    def copy(self, source: int, target: int, tokens: int) -> None:
        """What follows the tokens is zeroed: a masked value must still be finite."""
        for layer in self.layers:
            layer[target, :, :, :tokens] = layer[source, :, :, :tokens]
            layer[target, :, :, tokens:] = 0

    def prefill(self, prompts: Sequence[Prompt], first_new: int) -> None:
        """Fill the rows from `first_new` on, each with all of its prompt but the last token.

        No push reaches those tokens, so a prompt that an earlier row holds is copied from there.
        """
        holder: dict[Prompt, int] = {}
        for row, prompt in enumerate(prompts):
            holder.setdefault(prompt, row)
        new = [(prompt, row) for prompt, row in holder.items() if row >= first_new]
        together = max(1, _PREFILL_TOKENS // max(len(prompt.ids) for prompt in holder))
        for start in range(0, len(new), together):
            self._prefill(new[start : start + together])
        for row, prompt in enumerate(prompts[first_new:], first_new):
            self.copy(holder[prompt], row, len(prompt.ids) - 1)

    def _prefill(self, prompts: list[tuple[Prompt, int]]) -> None:
        lengths = [len(prompt.ids) - 1 for prompt, _ in prompts]

        def attend(index: int, queries: Tensor, pairs: Tensor) -> Tensor:
            mixed = []
            for (_, row), q, own in zip(prompts, queries.split(lengths), pairs.split(lengths), strict=True):
                k, v = self.layers[index][row, :, None, :, : len(q)].copy_(own.permute(1, 2, 0, 3)[:, None])
                q = q.transpose(0, 1)[None]
                mixed.append(scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)[0])
            return torch.cat(mixed, dim=1).transpose(0, 1)

        pairs = [
            pair for prompt, _ in prompts for pair in zip(prompt.ids[:-1], prompt.positions, strict=False)
        ]
        ids, positions = torch.tensor(pairs, device=self.net.head.device).T
        for _ in self.net.layers(ids, positions, attend):
            pass

    def stepper(self, lengths: Tensor, span: int) -> Attend:
        """Attention for one new token in each of the first rows, which hold `lengths` tokens so far."""
        rows = torch.arange(len(lengths), device=lengths.device)
        unseen = (torch.arange(span, device=lengths.device) > lengths[:, None])[:, None, None]
        mask = self.net.head.new_zeros(unseen.shape).masked_fill_(unseen, -torch.inf)

        def attend(index: int, queries: Tensor, pairs: Tensor) -> Tensor:
            layer = self.layers[index]
            layer[rows, :, :, lengths] = pairs
            keys, values = layer[: len(rows), :, :, :span].unbind(1)
            # The queries that share a key head stand in for a sequence, so no key is repeated.
            return scaled_dot_product_attention(queries.unflatten(1, (keys.shape[1], -1)), keys, values, mask)

        return attend


def paged(length: int) -> int:
    return -(-length // _PAGE) * _PAGE
