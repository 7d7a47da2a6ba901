"""The first blocks of Whisper's encoder, run on each window's own length instead of 30 padded seconds."""

import json
from collections.abc import Sequence

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor
from torch.nn import functional as F
from transformers.audio_utils import mel_filter_bank

from interp.errors import InterpError
from interp.hub import Checkpoint
from interp.speech.audio import RATE

FFT, MEL_HOP = 400, 160


class _Linear:
    """An affine map. In int8 each row has its own scale and sums are exact, so rows never interact."""

    def __init__(self, weight: Tensor, bias: Tensor, int8: bool) -> None:
        self.weight, self.bias = weight, bias
        self.scale: Tensor | None = None
        if int8:
            self.weight, self.scale = _quantise(weight)

    def __call__(self, x: Tensor) -> Tensor:
        if self.scale is None:
            return F.linear(x, self.weight, self.bias)
        rows, scale = _quantise(x)
        out = torch._int_mm(rows, self.weight.T).float().mul_(scale)
        return torch.addcmul(self.bias, out, self.scale.T, out=out)


def _quantise(x: Tensor) -> tuple[Tensor, Tensor]:
    scale = torch.maximum(x.amax(1, keepdim=True), -x.amin(1, keepdim=True)).clamp_(min=1e-12) / 127
    return (x * (1 / scale)).round_().to(torch.int8), scale


def fast_int8(device: torch.device) -> bool:
    """Whether int8 products beat float32 here. Without VNNI, torch computes them in a plain loop."""
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_vnni"))


class _Block:
    def __init__(self, weights: dict[str, Tensor], heads: int, int8: bool) -> None:
        def pair(name: str) -> tuple[Tensor, Tensor]:
            weight = weights[f"{name}.weight"]
            return weight, weights.get(f"{name}.bias", weight.new_zeros(len(weight)))

        def after_norm(norm: str, weight: Tensor, bias: Tensor) -> _Linear:
            # The norm's gains hold Whisper's outlying channels. Folded into the map, they spare int8's range.
            gain, shift = pair(norm)
            return _Linear(weight * gain, bias + weight @ shift, int8)

        projections = zip(*(pair(f"self_attn.{name}_proj") for name in "qkv"), strict=True)
        self.heads = heads
        self.qkv = after_norm("self_attn_layer_norm", *map(torch.cat, projections))
        self.out = _Linear(*pair("self_attn.out_proj"), int8)
        self.up = after_norm("final_layer_norm", *pair("fc1"))
        self.down = _Linear(*pair("fc2"), int8)

    def __call__(self, x: Tensor, lengths: list[int]) -> Tensor:
        """`x` [frames, width] holds windows end to end. Each attends to itself alone."""
        width = x.shape[1:]
        heard = []
        for window in self.qkv(F.layer_norm(x, width)).split(lengths):
            q, k, v = window.view(1, len(window), 3, self.heads, -1).permute(2, 0, 3, 1, 4)
            heard.append(F.scaled_dot_product_attention(q, k, v)[0].transpose(0, 1).flatten(1))
        x = self.out(torch.cat(heard)).add_(x)
        return self.down(F.gelu(self.up(F.layer_norm(x, width)))).add_(x)


class WhisperEncoder:
    """Reads only the tensors that `layers` need. Layer n is the residual stream after n blocks.

    By default the layers lie in the first two thirds: later blocks lean on the padding that isn't there.
    """

    def __init__(
        self, checkpoint: Checkpoint, layers: Sequence[int] | None, device: torch.device, int8: bool
    ) -> None:
        files = [checkpoint.folder / name for name in ("config.json", "model.safetensors")]
        config = json.loads(files[0].read_bytes()) if all(file.exists() for file in files) else {}
        depth = config.get("encoder_layers", 0)
        layers = layers or sorted({max(round(depth * sixths / 6), 1) for sixths in (1, 2, 3, 4)})
        if config.get("model_type") != "whisper" or depth < max(layers):
            raise InterpError(
                f"{checkpoint.name} is not a Whisper model with a model.safetensors that suits this judge; "
                "choose one such as openai/whisper-small."
            )
        self.layers, self.width, self.device = sorted(layers), config["d_model"], device
        with safe_open(files[1], "pt") as file:

            def part(name: str) -> dict[str, Tensor]:
                prefix = f"model.encoder.{name}."
                keys = [key for key in file.keys() if key.startswith(prefix)]  # noqa: SIM118
                return {key.removeprefix(prefix): file.get_tensor(key).to(device).float() for key in keys}

            self.convs = part("conv1"), part("conv2")
            self.positions = part("embed_positions")["weight"]
            heads = config["encoder_attention_heads"]
            # The first block stays in float32: it loses several times more to rounding than any other.
            self.blocks = [_Block(part(f"layers.{n}"), heads, int8 and n > 0) for n in range(max(layers))]
        bank = mel_filter_bank(FFT // 2 + 1, config["num_mel_bins"], 0, RATE / 2, RATE, "slaney", "slaney")
        self.mel = torch.tensor(bank.T, dtype=torch.float32, device=device)
        self.hann = torch.hann_window(FFT, device=device)

    def _embed(self, audio: np.ndarray) -> Tensor:
        wave = torch.as_tensor(audio, device=self.device)
        power = torch.stft(wave, FFT, MEL_HOP, window=self.hann, return_complex=True)[:, :-1].abs() ** 2
        mel = (self.mel @ power).clamp(min=1e-10).log10()
        x = (torch.maximum(mel, mel.max() - 8) + 4) / 4
        for stride, conv in enumerate(self.convs, 1):
            # As a matrix product: a convolution would build a new kernel for every length it meets.
            patches = F.pad(x, (1, 1)).unfold(1, 3, stride).transpose(0, 1).flatten(1)
            x = F.gelu(F.linear(patches, conv["weight"].flatten(1), conv["bias"])).T
        return x.T + self.positions[: x.shape[1]]

    @torch.inference_mode()
    def pooled(self, windows: Sequence[np.ndarray]) -> np.ndarray:
        """Mean and standard deviation over time [windows, layers, 2, width] of each 16 kHz window's states.

        Every frame is first scaled to unit variance, so that the few with huge norms count as one each.
        """
        embedded = [self._embed(window) for window in windows]
        lengths = [len(x) for x in embedded]
        x, found = torch.cat(embedded), []
        for layer, block in enumerate(self.blocks, 1):
            x = block(x, lengths)
            if layer in self.layers:
                found.append(torch.stack([_moments(w) for w in F.layer_norm(x, x.shape[1:]).split(lengths)]))
        return torch.stack(found, dim=1).cpu().numpy()


def _moments(states: Tensor) -> Tensor:
    mean = states.mean(0)
    return torch.stack([mean, (states - mean).square_().mean(0).sqrt()])
