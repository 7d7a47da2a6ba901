"""What both trainings share: SmolLM2, padded batches, and a loop that resumes from its checkpoint."""

import random
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel, AutoTokenizer
from wiring import READING_BLOCKS, embeddings

from interp.files import atomic
from interp.hub import fetch
from interp.models.layout import Prompt
from interp.models.lyre.tokens import BACKBONE

_folder = fetch(BACKBONE).folder
tokenizer = AutoTokenizer.from_pretrained(_folder)
backbone = AutoModel.from_pretrained(_folder, dtype=torch.float32).requires_grad_(False)
del backbone.layers[READING_BLOCKS:]
table = torch.cat([backbone.embed_tokens.weight, embeddings()])


def padded(prompts: Sequence[Prompt]) -> tuple[Tensor, Tensor]:
    """Ids and positions, padded on the right, where causal attention never looks."""
    ids = pad_sequence([torch.tensor(prompt.ids) for prompt in prompts], batch_first=True)
    return ids, pad_sequence([torch.tensor(prompt.positions) for prompt in prompts], batch_first=True)


def read(ids: Tensor, positions: Tensor) -> Tensor:
    """The states after SmolLM2's blocks."""
    states = table[ids]
    rotation = backbone.rotary_emb(states, positions)
    for block in backbone.layers:
        states = block(states, position_embeddings=rotation)
    return states


def train(
    model: nn.Module, losses: Callable[[int], dict[str, Tensor]], steps: int, rate: float, checkpoint: Path
) -> None:
    """Minimise the sum of `losses(step)`, at a rate that warms up, holds, and falls to zero."""
    weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    optimiser = torch.optim.AdamW(weights.values(), betas=(0.9, 0.98), weight_decay=0.03, fused=True)
    done, log = 0, []
    if checkpoint.exists():
        done, state, moments = torch.load(checkpoint, weights_only=True)
        model.load_state_dict(state, strict=False)
        optimiser.load_state_dict(moments)
    for step in range(done + 1, steps + 1):
        random.seed(step)
        torch.manual_seed(step)
        optimiser.param_groups[0]["lr"] = rate * min(step / 30, 1, 2 * (steps + 1 - step) / steps)
        parts = losses(step)
        optimiser.zero_grad()
        sum(parts.values()).backward()
        nn.utils.clip_grad_norm_(weights.values(), 1.0)
        optimiser.step()
        log.append([part.item() for part in parts.values()])
        if step % 50 == 0 or step == steps:
            means = torch.tensor(log[-50:]).mean(0)
            print(step, *(f"{name} {mean:.4f}" for name, mean in zip(parts, means, strict=True)), flush=True)
            with atomic(checkpoint) as scratch:
                torch.save((step, weights, optimiser.state_dict()), scratch)
