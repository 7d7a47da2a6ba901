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
    return max(1, int(budget // (token * _paged(length))))


class Cache:
    def __init__(self, net: Llama, rows: int, length: int) -> None:
        self.net = net
        self.layers = [
            net.head.new_empty(rows, 2, block.key_heads, _paged(length), net.head_width)
            for block in net.attending
        ]

    def copy(self, source: int, target: int) -> None:
        for layer in self.layers:
            layer[target] = layer[source]

    def prefill(self, prompts: Sequence[Prompt], first_row: int) -> None:
        """Fill a row for each prompt, with all but its last token. Equal prompts are computed once."""
        rows: dict[Prompt, list[int]] = {}
        for row, prompt in enumerate(prompts, first_row):
            rows.setdefault(prompt, []).append(row)
        for layer in self.layers:
            layer[first_row : first_row + len(prompts)] = 0
        distinct = list(rows.items())
        together = max(1, _PREFILL_TOKENS // max(len(prompt.ids) for prompt in rows))
        for start in range(0, len(distinct), together):
            self._prefill(distinct[start : start + together])

    def _prefill(self, prompts: list[tuple[Prompt, list[int]]]) -> None:
        lengths = [len(prompt.ids) - 1 for prompt, _ in prompts]

        def attend(index: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            mixed = []
            for (_, rows), *parts in zip(prompts, *(part.split(lengths) for part in (q, k, v)), strict=True):
                q, k, v = (part.transpose(0, 1)[None] for part in parts)
                self.layers[index][rows, :, :, : k.shape[2]] = torch.stack([k, v], dim=1)
                mixed.append(scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)[0])
            return torch.cat(mixed, dim=1).transpose(0, 1)

        pairs = [
            pair for prompt, _ in prompts for pair in zip(prompt.ids[:-1], prompt.positions, strict=False)
        ]
        ids, positions = torch.tensor(pairs, device=self.net.head.device).T
        for _ in self.net.layers(ids, positions, attend):
            pass

    def stepper(self, lengths: Tensor, longest: int) -> Attend:
        """Attention for one new token in each of the first rows, which hold `lengths` tokens so far."""
        span, rows = _paged(longest + 1), torch.arange(len(lengths), device=lengths.device)
        visible = (torch.arange(span, device=lengths.device) <= lengths[:, None])[:, None, None]

        def attend(index: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            layer = self.layers[index]
            layer[rows, :, :, lengths] = torch.stack([k, v], dim=1)
            keys, values = layer[: len(rows), :, :, :span].unbind(1)
            # The queries that share a key head stand in for a sequence, so no key is repeated.
            return scaled_dot_product_attention(q.unflatten(1, (k.shape[1], -1)), keys, values, visible)

        return attend


def _paged(length: int) -> int:
    return -(-length // _PAGE) * _PAGE
