"""Single passes through a model with nnsight, which is slow to import and so waits until it is needed."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

Change = Callable[[Tensor], Tensor]


def traced(module: nn.Module) -> Any:
    """The module as nnsight sees it: inside a trace, each submodule has an `.input` and an `.output`."""
    if "_nnsight" not in vars(module):
        from nnsight import NNsight

        vars(module)["_nnsight"] = NNsight(module)
    return vars(module)["_nnsight"]


def trace(module: nn.Module, inputs: Mapping[str, Any]) -> Any:
    """nnsight's tracer for one call of the module, to open in a `with` statement."""
    return traced(module).trace(**inputs)


def read_layers(
    entry: Any,
    blocks: Any,
    inputs: Mapping[str, Any],
    layers: Sequence[int],
    changes: Sequence[tuple[int, Change]] = (),
) -> list[Tensor]:
    """The (batch, positions, width) stream at each of the ascending `layers`, and no work past the last.

    `entry` is the traced module to call, and `blocks` are its traced blocks. Each change rewrites the
    stream at its layer, before that layer is read.
    """
    found: list[Tensor] = []
    with torch.no_grad(), entry.trace(**inputs) as tracer:
        for layer in range(layers[-1] + 1):
            stream = _visit(blocks, layer, [change for at, change in changes if at == layer])
            if layer in layers:
                found.append(stream)
        tracer.stop()
    return found


def _visit(blocks: Any, layer: int, changes: Sequence[Change]) -> Tensor:
    block, side = (blocks[layer - 1], "output") if layer else (blocks[0], "input")
    value = getattr(block, side)
    stream = value[0] if isinstance(value, tuple) else value  # WavLM's blocks also pass on a position bias
    for change in changes:
        stream = change(stream)
    if changes:
        setattr(block, side, (stream, *value[1:]) if isinstance(value, tuple) else stream)
    return stream
