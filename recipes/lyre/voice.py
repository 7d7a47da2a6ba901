"""Step 3: train the thin blocks that turn symbols and an emotion into frames, and write the weight file.

Usage: python recipes/lyre/voice.py WORK
"""

import copy
import math
import random
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file, save_file
from styles import styled, without_creak
from torch import Tensor, nn
from training import backbone, padded, read, table, tokenizer, train
from transformers.models.llama.modeling_llama import LlamaAttention, LlamaMLP
from wiring import (
    EMOTIONS,
    FRAME_CODE,
    FRAME_EMOTION,
    POINTER_LAYER,
    SCRIPT_CODE,
    SCRIPT_EMOTION,
    WIDTH,
    embeddings,
    pointer,
)

from interp.files import ASSETS
from interp.models.layout import Prompt
from interp.models.lyre.tokens import LAYOUT, UNVOICED, Melody, build_prompt

STEPS, JOINED_STEPS, TOKENS = 1200, 150, 1200
LAYERS, ATTENDING, NEURONS = 30, (16, 18, 21, 24, 27), 128
LATEST_SWAP = 22
UNIT = 150.0  # the thin blocks are trained on states divided by this, which are then of ordinary size
BLUR = (0.01, 0.8, 0.8, 0.6)  # of each slot's target, in codes


def draw_emotion() -> np.ndarray:
    emotion = np.zeros(len(EMOTIONS))
    for index in random.sample(range(len(EMOTIONS)), random.choices([0, 1, 2], [20, 65, 15])[0]):
        emotion[index] = random.uniform(-0.4, 1.4)
    return emotion / max(1, emotion.sum() / 1.4)


def example(sentences: list[tuple[list[int], Melody]]) -> tuple[Prompt, np.ndarray, np.ndarray]:
    """The input, the target codes, and the emotion that each target is in.

    The frames in the input are mostly in another emotion. Else they would give the answer away, and the
    model would never learn to look at the emotion in its state.
    """
    heard, targets, emotions = [], [], []
    for _, melody in sentences:
        emotion = draw_emotion()
        heard += LAYOUT.tokens(styled(melody, emotion if random.random() < 0.3 else draw_emotion()).codes())
        targets.append(styled(melody, emotion).places().ravel())
        emotions += [emotion] * len(targets[-1])
    prompt = build_prompt([(text, melody.symbols.tolist()) for text, melody in sentences])
    stop = [LAYOUT.stop - LAYOUT.first]
    return prompt.extended(heard), np.concatenate([*targets, stop]), np.array([*emotions, emotions[-1]])


class Voice(nn.Module):
    """Blocks 15 to 30, and a head whose first row stands for every token that is not speech."""

    def __init__(self) -> None:
        super().__init__()
        thin = copy.deepcopy(backbone.config)
        thin.update({"num_attention_heads": 3, "num_key_value_heads": 1, "intermediate_size": NEURONS})
        self.pointer = nn.ModuleDict({"self_attn": LlamaAttention(backbone.config, 0)}).requires_grad_(False)
        self.pointer.load_state_dict(pointer())
        self.blocks = nn.ModuleDict()
        for layer in range(POINTER_LAYER, LAYERS + 1):
            block = self.blocks[str(layer - 1)] = nn.ModuleDict({"mlp": LlamaMLP(thin)})
            if layer in ATTENDING:
                block["self_attn"] = LlamaAttention(thin, 0)
        self.head = nn.Linear(WIDTH, 2 + sum(LAYOUT.bands), bias=False)

    def forward(
        self, states: Tensor, positions: Tensor, speaking: Tensor, emotions: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Logits where `speaking`, after `emotions` is swapped into the state at a random layer.

        Also how far the blocks before the swap had changed the emotion that the pointer gave them.
        """
        rotation = backbone.rotary_emb(states, positions)
        states = (states + self.pointer["self_attn"](_normed(states), rotation, None)[0]) / UNIT
        given, swap = states @ FRAME_EMOTION.T, random.randint(POINTER_LAYER, LATEST_SWAP)
        for layer, block in enumerate(self.blocks.values(), POINTER_LAYER):
            if "self_attn" in block:
                states = states + block["self_attn"](_normed(states), rotation, None)[0]
            states = states + block["mlp"](_normed(states))
            if layer == swap:
                held = states @ FRAME_EMOTION.T
                wanted = held.masked_scatter(speaking[..., None], emotions * FRAME_CODE / UNIT)
                states = states + (wanted - held) @ FRAME_EMOTION
                drift = (held - given)[speaking].square().mean()
        return self.head(_normed(states[speaking])), drift


def _normed(states: Tensor) -> Tensor:
    return nn.functional.rms_norm(states, [WIDTH])


def soft_targets(places: Tensor, slots: Tensor) -> Tensor:
    """A bell over neighbouring codes, in the head's rows. Symbols, stop and unvoiced stay sharp."""
    rows = torch.arange(-2, sum(LAYOUT.bands))
    row_slots = torch.bucketize(rows, torch.tensor(LAYOUT.bounds[1:]) - LAYOUT.first, right=True)
    firsts = torch.tensor(LAYOUT.bounds) - LAYOUT.first
    centres, unvoiced = (places + firsts[slots])[:, None], firsts[2] + UNVOICED
    fits = (row_slots == slots[:, None]) & ((rows == unvoiced) == (centres == unvoiced))
    bell = -(((rows - centres) / torch.tensor(BLUR)[slots, None]) ** 2) / 2
    return bell.masked_fill(~fits, -math.inf).softmax(1)


def main(work: Path) -> None:
    torch.manual_seed(0)
    rows = pd.read_parquet(work / "melodies.parquet")
    melodies = [
        without_creak(Melody(row.symbols, row.duration, row.pitch, row.energy)) for row in rows.itertuples()
    ]
    sentences = sorted(
        zip(tokenizer(list(rows.text)).input_ids, melodies, strict=True), key=lambda s: len(s[1].symbols)
    )
    voice = Voice()
    reading: dict[str, Tensor] = {}

    def adapt() -> None:
        reading.update(load_file(work / "reading.safetensors"))
        for name in (name.removesuffix(".a") for name in reading if name.endswith(".a")):
            backbone.layers.get_submodule(name).weight += reading[f"{name}.b"] @ reading[f"{name}.a"]

    def losses(step: int) -> dict[str, Tensor]:
        if random.random() < 0.25:
            passages = [random.sample(sentences, random.randint(2, 10))]
        else:
            near = sentences[max(0, random.randrange(-100, len(sentences) - 50)) :][:150]
            count = min(24, TOKENS // (5 * len(near[-1][1].symbols)) + 1)
            passages = [[sentence] for sentence in random.sample(near, count)]
        prompts, targets, emotions = zip(*map(example, passages), strict=True)
        ids, positions = padded(prompts)
        speaking = (ids >= LAYOUT.stop - 1) & (ids != LAYOUT.stop)

        # Until the last steps, noise stands in for SmolLM2's blocks, which cost five times the rest.
        if step > STEPS - JOINED_STEPS:
            if not reading:
                adapt()
            states = read(ids, positions)
        else:
            states = table[ids] + 22 * torch.randn(*ids.shape, WIDTH)
        states = states + 0.6 * SCRIPT_CODE * torch.randn(len(ids), 1, len(EMOTIONS)) @ SCRIPT_EMOTION

        logits, drift = voice(states, positions, speaking, torch.tensor(np.concatenate(emotions)).float())
        logits = logits + math.log(LAYOUT.stop) * (torch.arange(logits.shape[1]) == 0)
        slots = torch.cat([torch.arange(len(target)) % LAYOUT.size for target in targets])
        soft = soft_targets(torch.tensor(np.concatenate(targets)).float(), slots)
        each = nn.functional.cross_entropy(logits, soft, reduction="none")
        names = "symbol", "duration", "pitch", "energy"
        return {name: each[slots == slot].mean() for slot, name in enumerate(names)} | {"drift": drift}

    train(voice, losses, STEPS, 1.5e-3, work / "voice.pt")
    weights = load_file(work / "reading.safetensors") | {
        "embeddings": embeddings(),
        "head": voice.head.weight,
    }
    weights |= {f"{POINTER_LAYER - 1}.{name}": matrix for name, matrix in pointer().items()}
    for name, matrix in voice.blocks.state_dict().items():
        weights[name] = matrix * (UNIT if "o_proj" in name or "down_proj" in name else 1)
    save_file(
        {name: w.detach().half().contiguous() for name, w in weights.items()}, ASSETS / "lyre.safetensors"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
