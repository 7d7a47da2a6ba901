"""A Llama forward pass for the decode loop, on a transformers model's weights, with no copy of them."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Attend = Callable[[int, Tensor, Tensor, Tensor], Tensor]
"""(cache index, queries, keys, values) to mixed values, each (tokens, heads, head width)."""

_FEW_ROWS = 5
_STRIP = 256


def linear(x: Tensor, weight: Tensor) -> Tensor:
    """`x @ weight.T`, for x (rows, inputs), in the way that is fastest for its device and type.

    On a CPU the weight goes first: it then needs no repacking, and in float32 each row's result is the same
    to the last bit in any batch of two rows or more.
    """
    if x.is_cuda or (x.dtype != torch.float32 and len(x) < _FEW_ROWS):
        return functional.linear(x, weight)
    if len(x) == 1:
        return linear(x.repeat(2, 1), weight)[:1]
    if x.dtype == torch.float32 or _native_bfloat16():
        return (weight @ x.T).T.contiguous()
    # Emulated bfloat16 products run at a quarter of float32's speed, so widen a cache-sized strip at a time.
    columns, strip = x.T.float().contiguous(), torch.empty(_STRIP, weight.shape[1])
    out = torch.empty(len(weight), len(x))
    for rows, target in zip(weight.split(_STRIP), out.split(_STRIP), strict=True):
        torch.mm(strip[: len(rows)].copy_(rows), columns, out=target)
    return out.T.to(x.dtype, memory_format=torch.contiguous_format)


@cache
def _native_bfloat16() -> bool:
    features = torch.cpu.get_capabilities()
    return any(features.get(name) for name in ("amx_bf16", "avx512_bf16", "bf16"))


class Llama:
    """Tokens come flat, (tokens, width), and the caller says how they attend."""

    def __init__(self, lm: Any) -> None:
        self.model = lm.model
        self.head: Tensor = lm.lm_head.weight
        self.blocks = [_Block(block) for block in lm.model.layers]
        self.attending = [block for block in self.blocks if block.key_heads]
        self.head_width: int = lm.config.head_dim

    def layers(self, ids: Tensor, positions: Tensor, attend: Attend) -> Iterator[Tensor]:
        """Yield the residual stream at layer 0, 1, and so on. Changes made to it in place carry on."""
        x = self.model.embed_tokens(ids)
        cos, sin = (part[0, :, None] for part in self.model.rotary_emb(x, positions[None]))
        half = self.head_width // 2
        sin = torch.cat([-sin[..., :half], sin[..., half:]], dim=-1)
        yield x
        index = 0
        for block in self.blocks:
            if block.key_heads:
                normed = block.attention_norm(x)
                q, k, v = (linear(normed, w).unflatten(1, (-1, self.head_width)) for w in block.qkv)
                q, k = (part * cos + part.roll(half, -1) * sin for part in (q, k))
                x = x + linear(attend(index, q, k, v).flatten(1), block.out)
                index += 1
            if len(block.gate):
                normed = block.mlp_norm(x)
                x = x + linear(
                    functional.silu(linear(normed, block.gate)) * linear(normed, block.up), block.down
                )
            yield x

    def logits(self, x: Tensor, head: Tensor) -> Tensor:
        """Float32 logits from the last layer's states, for the given rows of the output head."""
        return linear(self.model.norm(x), head).float()


class _Block:
    """A block's weights, less any trailing heads and neurons that write nothing, as most of Lyre's do."""

    def __init__(self, block: Any) -> None:
        attention, mlp = block.self_attn, block.mlp
        self.attention_norm, self.mlp_norm = block.input_layernorm, block.post_attention_layernorm
        group = attention.num_key_value_groups * attention.head_dim
        self.key_heads = -(-_used_columns(attention.o_proj.weight) // group)
        queries, keys = self.key_heads * group, self.key_heads * attention.head_dim
        self.qkv = (
            attention.q_proj.weight[:queries],
            attention.k_proj.weight[:keys],
            attention.v_proj.weight[:keys],
        )
        self.out = attention.o_proj.weight[:, :queries]
        neurons = _used_columns(mlp.down_proj.weight)
        self.gate, self.up = mlp.gate_proj.weight[:neurons], mlp.up_proj.weight[:neurons]
        self.down = mlp.down_proj.weight[:, :neurons]


def _used_columns(weight: Tensor) -> int:
    if weight[:, -1].any():
        return weight.shape[1]
    used = weight.any(0).nonzero()
    return int(used[-1]) + 1 if len(used) else 0
