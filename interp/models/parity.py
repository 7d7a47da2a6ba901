"""The decode loop's logits beside the stock transformers model's, on the same tokens."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from interp.models.cache import paged
from interp.models.graphs import Graphs
from interp.models.layout import Layout, Prompt
from interp.models.llama import Llama
from interp.models.push import Push
from interp.models.sampling import Sampling
from interp.models.step import Step

# Rounding alone stays well under these; a wrong position, mask or weight gives about 1.
TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 0.1}


@dataclass(frozen=True)
class Parity:
    """Means over the steps.

    `gap` is the spread of the differences between the two models' logits, as a share of the logits' own.
    `cut_off` is the probability that the stock model gives to tokens that the frame's slot doesn't allow.
    """

    gap: float
    cut_off: float


@torch.inference_mode()
def compare(lm: Any, layout: Layout, prompt: Prompt, frames: int, push: Push | None = None) -> Parity:
    """Sample up to `frames` frames with the loop's own step, then read them with the stock model."""
    push, count, first = push or Push({}), frames * layout.size, len(prompt.ids) - 1
    step = Step(Llama(lm), layout, Sampling(), 1, first + 1 + count, set(push.vectors), record=False)
    step.start(0, prompt, push, np.random.default_rng(0).random(count), np.ones(count))
    step.cache.prefill([prompt], 0)
    graphs, ours = Graphs(step.tokens.device), []
    tokens: list[int] = []
    while len(tokens) < count and layout.stop not in tokens:
        slot = len(tokens) % layout.size
        graphs.run(step.read, 1, paged(first + len(tokens) + 1))
        ours.append(step.logits(1, slot)[0])
        graphs.run(step.choose, 1, slot)
        tokens += step.tokens.tolist()

    def add(module: Any, inputs: object, output: torch.Tensor) -> None:
        output[:, first:] += pushed[module].to(output)

    stages = [lm.model.embed_tokens, *lm.model.layers]
    pushed = {stages[layer]: vector for layer, vector in push.vectors.items()}
    hooks = [stage.register_forward_hook(add) for stage in pushed]
    whole = prompt.extended(tokens[:-1])
    ids, positions = torch.tensor([[whole.ids], [whole.positions]], device=step.tokens.device)
    try:
        stock = lm(ids, torch.ones_like(ids), positions, use_cache=False, logits_to_keep=len(tokens)).logits[
            0
        ]
    finally:
        for hook in hooks:
            hook.remove()

    figures = []
    for index, (own, logits) in enumerate(zip(ours, stock.float(), strict=True)):
        allowed = step.choices[index % layout.size]
        gap = (own - logits[allowed]).std() / logits[allowed].std()
        figures.append([gap.item(), 1 - logits.softmax(0)[allowed].sum().item()])
    return Parity(*np.mean(figures, axis=0).tolist())
