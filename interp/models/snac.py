"""SNAC at 24 kHz, Orpheus's codec."""

import json

import numpy as np
import torch
from snac import SNAC
from snac.layers import NoiseBlock
from torch import Tensor, nn

from interp.errors import InterpError
from interp.hub import Checkpoint

RATE = 24_000
FRAME = 2048
FILES = ("config.json", "pytorch_model.bin")
LEVEL_SLOTS = ([0], [1, 4], [2, 3, 5, 6])  # the slots of a frame that hold each level's codes, in time order


class Snac:
    """Always float32 and one clip at a time: lower precision and padding both change the sound."""

    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        config = json.loads((checkpoint.folder / "config.json").read_bytes())
        if (config.get("sampling_rate"), config.get("vq_strides")) != (RATE, [4, 2, 1]):
            raise InterpError(f"{checkpoint.name} is not SNAC's 24 kHz model; use hubertsiuzdak/snac_24khz.")
        with torch.random.fork_rng([]):
            model = SNAC(**config)
        model.load_state_dict(torch.load(checkpoint.folder / FILES[1], map_location="cpu", weights_only=True))
        self.generator = torch.Generator()
        for name, module in list(model.named_modules()):
            if isinstance(module, NoiseBlock):
                model.set_submodule(name, _SeededNoise(module.linear, self.generator))
        self.model, self.device = model.eval().to(device), device

    @torch.inference_mode()
    def decode(self, codes: np.ndarray, seed: int) -> np.ndarray:
        """(frames, 7) codes to frames x 2048 samples."""
        self.generator.manual_seed(seed)
        levels = [torch.tensor(codes[:, slots].reshape(1, -1), device=self.device) for slots in LEVEL_SLOTS]
        return self.model.decode(levels)[0, 0].cpu().numpy()

    @torch.inference_mode()
    def encode(self, audio: np.ndarray) -> np.ndarray:
        levels = self.model.encode(torch.tensor(audio, device=self.device)[None, None])
        codes = np.empty((levels[0].shape[1], 7), dtype=np.int64)
        for slots, level in zip(LEVEL_SLOTS, levels, strict=True):
            codes[:, slots] = level.view(-1, len(slots)).cpu().numpy()
        return codes


class _SeededNoise(nn.Module):
    """SNAC's noise block, drawing from a generator of our own instead of torch's global one."""

    def __init__(self, linear: nn.Module, generator: torch.Generator) -> None:
        super().__init__()
        self.linear, self.generator = linear, generator

    def forward(self, x: Tensor) -> Tensor:
        return x + torch.randn(len(x), 1, x.shape[2], generator=self.generator).to(x) * self.linear(x)
