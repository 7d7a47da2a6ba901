"""Checks of an encoder's weights, against transformers' own preprocessing and forward pass."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.signal import chirp

from interp.activations.passes import Pass
from interp.models.encoders import MODEL_TYPES, Encoder
from interp.models.parity import TOLERANCE
from interp.speech.audio import RATE
from interp.speech.clip import Clip
from interp.studies.checks.line import REPORT, Line, judged


def lines(encoder: Encoder) -> Iterator[Line]:
    time, hiss = np.arange(3 * RATE) / RATE, np.random.default_rng(0).normal(0, 0.003, 3 * RATE)
    sweep = (0.1 * chirp(time, 100, 3, 2000) * np.sin(6 * time) + hiss).astype(np.float32)
    short, plan = sweep[:RATE], Pass(encoder, tuple(range(encoder.layers + 1)))

    def states(*waves: np.ndarray) -> torch.Tensor:
        pieces = plan.pieces([plan.take(Clip(wave, RATE)) for wave in waves])
        return next(piece.states[:, :, 0].cpu() for piece in pieces if piece.take == 0)

    def line(name: str, ours: torch.Tensor, theirs: torch.Tensor, than: str) -> Line:
        gap = ((ours - theirs).norm(dim=(1, 2)) / theirs.norm(dim=(1, 2))).max().item()
        tolerance = 1e-2 if encoder.dtype == torch.float32 else TOLERANCE[encoder.dtype]
        return judged(name, gap < tolerance, f"differ by at most {gap:.1e} of their size from {than}", REPORT)

    alone = states(short)
    if encoder.config.model_type in MODEL_TYPES:
        yield line("states", alone, _stock(encoder, short)[:, : alone.shape[1]], "the stock model's")
    yield line("batching", states(short, 5 * sweep), alone, "themselves beside a longer, louder clip")


@torch.no_grad()
def _stock(encoder: Encoder, wave: np.ndarray) -> torch.Tensor:
    """(layers + 1, frames, width), from hooks on a second, untouched copy of the model."""
    from transformers import AutoFeatureExtractor, AutoModel

    folder, found = encoder.checkpoint.folder, []
    model = AutoModel.from_pretrained(folder, dtype=torch.float32, trust_remote_code=False).eval()
    extractor = AutoFeatureExtractor.from_pretrained(folder, trust_remote_code=False)
    blocks = model.encoder.layers
    blocks[0].register_forward_pre_hook(lambda _, inputs: found.append(inputs[0]))
    for block in blocks:
        block.register_forward_hook(
            lambda _, __, out: found.append(out[0] if isinstance(out, tuple) else out)
        )
    entry = model.encoder if model.config.is_encoder_decoder else model
    entry(**extractor(wave, sampling_rate=RATE, return_tensors="pt"))
    return torch.cat(found)
