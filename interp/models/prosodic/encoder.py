"""The encoder as `capture` and the studies see it. Its checkpoint is a ModernBERT's, plus its tokens."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from interp.errors import InterpError
from interp.formats import check_version, reading
from interp.models.encoders import Encoder
from interp.models.int8 import quantise_blocks
from interp.models.prosodic.features import FEATURES, HOP, VERSION, WINDOW, nearest_tokens, prosodic_features

KEY = "prosodic_tokens"  # in config.json
TOKENS, MASK, PAD = 120, 120, 121
LONGEST, STRIDE = 622, 311
# Layers, heads, width and the gated feed-forward width. The paper's has its 52 M parameters.
SIZES = {"paper": (8, 8, 768, 1792), "small": (4, 4, 128, 256)}


def new_config(size: str, centres: np.ndarray) -> Any:
    from transformers import ModernBertConfig

    layers, heads, width, inner = SIZES[size]
    return ModernBertConfig(
        vocab_size=TOKENS + 2,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        hidden_size=width,
        intermediate_size=inner,
        layer_types=["full_attention"] * layers,
        max_position_embeddings=LONGEST,
        global_rope_theta=10_000.0,
        pad_token_id=PAD,
        **dict.fromkeys(("bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id")),
        **{KEY: {"format": VERSION, "centres": centres.tolist()}},
    )


def padded(rows: Sequence[np.ndarray], device: torch.device) -> dict[str, Tensor]:
    """The model's inputs for rows of tokens."""
    ids = pad_sequence([torch.tensor(row).long() for row in rows], True, PAD).to(device)
    return {"input_ids": ids, "attention_mask": ids != PAD}


class ProsodyEncoder(Encoder):
    """Hears pitch, two formants, power and noisiness. Long input goes in windows that overlap by half."""

    window, hop = WINDOW, HOP

    def __init__(
        self, name: str, config: Any, device: torch.device, dtype: torch.dtype, int8: bool = False
    ) -> None:
        super().__init__(name, config, device, dtype, int8)
        with reading(f"{name}/config.json", "a prosody-only encoder's", "train the encoder again"):
            stored = getattr(config, KEY)
            check_version(name, stored["format"], VERSION)
            self.centres = np.array(stored["centres"], np.float32).reshape(TOKENS, len(FEATURES))

    @cached_property
    def module(self) -> Any:
        model = self._load().to(self.device)
        if self.int8:
            quantise_blocks(model.layers)
        return model

    @property
    def traced_blocks(self) -> Any:
        return self.traced.layers

    def tokens(self, wave: np.ndarray) -> np.ndarray:
        return nearest_tokens(prosodic_features(wave), self.centres)

    def spans(self, frames: int) -> list[range]:
        last = max(frames - LONGEST, 0)
        return [range(first, min(first + LONGEST, frames)) for first in (*range(0, last, STRIDE), last)]

    def batch(self, waves: Sequence[np.ndarray]) -> tuple[Any, dict[str, Tensor]]:
        rows = [tokens[span] for tokens in map(self.tokens, waves) for span in self.spans(len(tokens))]
        return self.traced, padded(rows, self.device)

    def _inputs(self, wave: np.ndarray) -> dict[str, Tensor]:
        if self.frame_count(len(wave)) > LONGEST:
            raise InterpError(f"One pass of {self.name} takes about 10 s; cut the clip, or use capture.")
        return padded([self.tokens(wave)], self.device)
