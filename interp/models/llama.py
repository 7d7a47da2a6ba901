"""A Llama forward pass for the decode loop, on a transformers model's weights, with no copy of them."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from interp.models.products import linear

Attend = Callable[[int, Tensor, Tensor], Tensor]
"""From a cache index, queries (tokens, heads, head width) and keys with values (tokens, 2, key heads, head
width) to the mixed values."""


class Llama:
    """Tokens come flat, (tokens, width), and the caller says how they attend."""

    def __init__(self, lm: Any) -> None:
        self.embeddings: Tensor = lm.model.embed_tokens.weight
        self.head: Tensor = lm.lm_head.weight
        self.blocks = [_Block(block) for block in lm.model.layers]
        self.attending = [block for block in self.blocks if block.key_heads]
        self.head_width: int = lm.config.head_dim
        self.last_norm, self.epsilon = lm.model.norm.weight, lm.config.rms_norm_eps
        # With the first half's frequencies negated, a rotation is x cos + (x with its halves swapped) sin.
        rotary = lm.model.rotary_emb
        self.frequencies = torch.cat([-rotary.inv_freq, rotary.inv_freq]).float()
        self.rotary_gain: float = rotary.attention_scaling

    def layers(self, ids: Tensor, positions: Tensor, attend: Attend) -> Iterator[Tensor]:
        """Yield the residual stream at layer 0, 1, and so on. Changes made to it in place carry on."""
        x = functional.embedding(ids, self.embeddings)
        angles = positions[:, None, None] * self.frequencies
        cos, sin = ((self.rotary_gain * wave).to(x.dtype) for wave in (angles.cos(), angles.sin()))
        yield x
        index = 0
        for block in self.blocks:
            if block.key_heads:
                heads = linear(self._norm(x, block.attention_norm), block.qkv).unflatten(
                    1, (-1, self.head_width)
                )
                turned = heads[:, : -block.key_heads]
                swapped = turned.roll(self.head_width // 2, -1)
                turned.mul_(cos).addcmul_(swapped, sin)
                queries, pairs = heads.tensor_split([-2 * block.key_heads], dim=1)
                x = x + linear(attend(index, queries, pairs.unflatten(1, (2, -1))).flatten(1), block.out)
                index += 1
            if len(block.gate_up):
                gate, up = linear(self._norm(x, block.mlp_norm), block.gate_up).chunk(2, dim=1)
                x = x + linear(functional.silu(gate).mul_(up), block.down)
            yield x

    def logits(self, x: Tensor, head: Tensor) -> Tensor:
        """Float32 logits from the last layer's states, for the given rows of the output head."""
        return linear(self._norm(x, self.last_norm), head).float()

    def _norm(self, x: Tensor, gain: Tensor) -> Tensor:
        return functional.rms_norm(x, gain.shape, gain, self.epsilon)


class _Block:
    """A block's weights, less any trailing heads and neurons that write nothing, as most of Lyre's do."""

    def __init__(self, block: Any) -> None:
        attention, mlp = block.self_attn, block.mlp
        self.attention_norm = block.input_layernorm.weight
        self.mlp_norm = block.post_attention_layernorm.weight
        group = attention.num_key_value_groups * attention.head_dim
        self.key_heads = -(-_used_columns(attention.o_proj.weight) // group)
        queries, keys = self.key_heads * group, self.key_heads * attention.head_dim
        projections = [attention.q_proj.weight, attention.k_proj.weight, attention.v_proj.weight]
        self.qkv = _joined(projections, [queries, keys, keys])
        self.out = attention.o_proj.weight[:, :queries].contiguous()
        neurons = _used_columns(mlp.down_proj.weight)
        self.gate_up = _joined([mlp.gate_proj.weight, mlp.up_proj.weight], [neurons, neurons])
        self.down = mlp.down_proj.weight[:, :neurons].contiguous()


@torch.inference_mode(False)
@torch.no_grad()
def _joined(weights: Sequence[Tensor], rows: list[int]) -> Tensor:
    """The first `rows` of each weight, as one matrix. Whole weights move into it, and stay there."""
    if rows != [len(weight) for weight in weights]:
        return torch.cat([weight[:count] for weight, count in zip(weights, rows, strict=True)])
    if not all(
        a.untyped_storage() is b.untyped_storage() and a.storage_offset() + a.numel() == b.storage_offset()
        for a, b in pairwise(weights)
    ):
        for weight, part in zip(weights, torch.cat(list(weights)).split(rows), strict=True):
            weight.data = part
    width = weights[0].shape[1]
    return weights[0].data.as_strided((sum(rows), width), (width, 1))


def _used_columns(weight: Tensor) -> int:
    if weight[:, -1].any():
        return weight.shape[1]
    used = weight.any(0).nonzero()
    return int(used[-1]) + 1 if len(used) else 0
