"""The decode loop's matrix product, in the way that is fastest for each device, type and number of rows."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

_FEW_ROWS = 6
_STRIP = 128


def linear(x: Tensor, weight: Tensor) -> Tensor:
    """`x @ weight.T`, for x (rows, inputs).

    On a CPU the weight goes first. Only the small operand is then packed, so there is no second, packed copy
    of the weights; and in float32 each row's result is the same to the last bit in any batch.
    """
    if x.device.type != "cpu":
        return functional.linear(x, weight)
    if len(x) == 1:
        return linear(x.repeat(2, 1), weight)[:1] if x.dtype == torch.float32 else (weight @ x[0])[None]
    if x.dtype == torch.float32 or native_bfloat16():
        return (weight @ x.T.contiguous()).T.contiguous()
    if len(x) < _FEW_ROWS:
        return functional.linear(x, weight)
    return _widened(x, weight)


def _widened(x: Tensor, weight: Tensor) -> Tensor:
    """Emulated bfloat16 runs at a quarter of float32's speed, so each thread widens a cache-sized strip."""
    threads = torch.get_num_threads()
    strips = torch.empty(threads, min(_STRIP, -(-len(weight) // threads)), weight.shape[1])
    columns, flat = x.T.float().contiguous().expand(threads, -1, -1), strips.flatten(0, 1)
    out = torch.empty(-(-len(weight) // len(flat)), *strips.shape[:2], len(x))
    for rows, target in zip(weight.split(len(flat)), out, strict=True):
        flat[: len(rows)] = rows
        torch.bmm(strips, columns, out=target)
    return out.view(-1, len(x))[: len(weight)].T.to(x.dtype, memory_format=torch.contiguous_format)


@cache
def native_bfloat16() -> bool:
    features = torch.cpu.get_capabilities()
    return any(features.get(name) for name in ("amx_bf16", "avx512_bf16", "bf16"))
