"""Models that listen: HuBERT, WavLM, wav2vec2, XLSR and Whisper's encoder. Weights load on first use."""

import json
import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor
from torch.nn.utils import parametrize
from torch.nn.utils.rnn import pad_sequence

from interp.errors import InterpError
from interp.hub import TRANSFORMERS_FILES, Checkpoint, fetch
from interp.models import tracing
from interp.models.convolutions import Convolutions, FourierConvolution, span
from interp.models.devices import pick_device
from interp.models.int8 import quantise_blocks
from interp.models.network import Network
from interp.speech.audio import RATE, read_audio, resample
from interp.speech.clip import Clip

SHORT_NAMES = {
    "hubert-base": "facebook/hubert-base-ls960",
    "hubert-large": "facebook/hubert-large-ll60k",
    "hubert-xlarge": "facebook/hubert-xlarge-ll60k",
    "wavlm-base": "microsoft/wavlm-base-plus",
    "wavlm-large": "microsoft/wavlm-large",
    "wav2vec2-base": "facebook/wav2vec2-base",
    "wav2vec2-base-960h": "facebook/wav2vec2-base-960h",
    "xlsr-53": "facebook/wav2vec2-large-xlsr-53",
    **{
        f"whisper-{size}": f"openai/whisper-{size}"
        for size in ("tiny", "base", "small", "medium", "large-v3")
    },
}
MODEL_TYPES = ("hubert", "wavlm", "wav2vec2", "whisper")
WINDOW_SECONDS = 30


def load_encoder(
    name: str, device: str | None = None, dtype: str | None = None, kind: "type[Encoder] | None" = None
) -> "Encoder":
    """An encoder by short name, hub id or folder, in float32 unless told otherwise."""
    from transformers import AutoConfig

    place, repository = pick_device(device), SHORT_NAMES.get(name, name)
    config = AutoConfig.from_pretrained(fetch(repository, ["config.json"]).folder, trust_remote_code=False)
    kind = kind or (WhisperEncoder if config.model_type == "whisper" else WaveEncoder)
    return kind(repository, config, place, getattr(torch, dtype or "float32"))


class Encoder(Network, ABC):
    """Frame i sees the `window` samples from `i * hop + offset` on, before attention widens its view."""

    window: int
    hop: int
    offset = 0

    def __init__(
        self, name: str, config: Any, device: torch.device, dtype: torch.dtype, int8: bool = False
    ) -> None:
        self.name, self.config, self.device, self.dtype, self.int8 = name, config, device, dtype, int8
        self.layers: int = config.num_hidden_layers
        self.width: int = config.hidden_size

    @cached_property
    @abstractmethod
    def module(self) -> Any:
        """The transformers model."""

    @property
    @abstractmethod
    def traced_blocks(self) -> Any:
        """The blocks, for use inside `trace`. Layer n is the output of block n - 1."""

    @abstractmethod
    def batch(self, waves: Sequence[np.ndarray]) -> tuple[Any, dict[str, Tensor]]:
        """A traced module and its inputs, with a row for each span of each 16 kHz wave.

        Each gets the states that it would alone.
        """

    @abstractmethod
    def _inputs(self, wave: np.ndarray) -> dict[str, Tensor]: ...

    def frame_count(self, samples: int) -> int:
        return (samples - self.window) // self.hop + 1

    def batch_size(self, samples: int) -> int:
        """How many waves of up to this length to run together."""
        return max(1, self._batch_frames * self.hop // samples)

    def spans(self, frames: int) -> list[range]:
        """The stretches of a wave's frames that are heard apart. Where they overlap, states are averaged."""
        return [range(frames)]

    def __repr__(self) -> str:
        return f"<{self.name}: {self.layers} layers of width {self.width}, {self.dtype} on {self.device}>"

    @property
    def revision(self) -> str:
        return self.checkpoint.revision

    @property
    def meta(self) -> dict[str, Any]:
        dtype = "int8" if self.int8 else str(self.dtype).removeprefix("torch.")
        return {"model": self.name, "revision": self.revision, "dtype": dtype}

    @cached_property
    def checkpoint(self) -> Checkpoint:
        found = fetch(self.name)
        if any(found.folder.glob("model*.safetensors")):
            return found
        return fetch(self.name, [*TRANSFORMERS_FILES, "pytorch_model*.bin"])

    @property
    def traced(self) -> Any:
        """`module` as nnsight sees it, for use inside `trace`."""
        return tracing.traced(self.module)

    def trace(self, audio: Clip | str | Path) -> Any:
        """nnsight's tracer for one pass over a clip or audio file, to open in a `with` statement."""
        clip = audio if isinstance(audio, Clip) else read_audio(audio)
        if clip.seconds > WINDOW_SECONDS:
            raise InterpError(f"One pass takes {WINDOW_SECONDS} s at most; cut the clip, or use capture.")
        self.times(clip)
        return tracing.trace(self.module, self._inputs(resample(clip.audio, clip.rate, RATE)))

    def times(self, clip: Clip) -> np.ndarray:
        """(frames, 2): when each frame starts and ends, in seconds."""
        count = self.frame_count(len(resample(clip.audio, clip.rate, RATE)))
        if count < 1:
            raise InterpError(f"A clip of {clip.seconds:.3f} s is shorter than one frame; give a longer one.")
        starts = np.arange(count) * self.hop + self.offset
        return (np.stack([starts, starts + self.window], axis=1) / RATE).clip(0, clip.seconds)

    def quantised(self) -> "Encoder":
        """A copy whose matrix products are in 8-bit integers: faster on a CPU, and a little less exact."""
        if self.device.type != "cpu" or self.dtype != torch.float32:
            raise InterpError("int8 is for float32 on a CPU; on a GPU, use the dtype bfloat16 instead.")
        return type(self)(self.name, self.config, self.device, self.dtype, int8=True)

    def _load(self, needed: str = "") -> Any:
        """The stock model. A missing weight is refused, since transformers would make it random."""
        from transformers import AutoModel
        from transformers.utils import logging

        logging.set_verbosity_error()  # it lists the unused head of each fine-tuned checkpoint
        logging.disable_progress_bar()
        try:
            model, report = AutoModel.from_pretrained(
                self.checkpoint.folder, dtype=self.dtype, output_loading_info=True, trust_remote_code=False
            )
        except (OSError, RuntimeError, SafetensorError) as error:
            raise InterpError(f"The weights of {self.name} can't be read; download them again.") from error
        missing = [
            key for key in report["missing_keys"] if key.startswith(needed) and key != "masked_spec_embed"
        ]
        if missing:
            raise InterpError(f"The weights of {self.name} lack {min(missing)}; give a whole checkpoint.")
        return model.eval().requires_grad_(False)

    @property
    def _batch_frames(self) -> int:
        return 500 if self.device.type == "cpu" else 12_000


class WaveEncoder(Encoder):
    """The wav2vec2 family, which reads the waveform."""

    def __init__(
        self, name: str, config: Any, device: torch.device, dtype: torch.dtype, int8: bool = False
    ) -> None:
        super().__init__(name, config, device, dtype, int8)
        self.window, self.hop = span(config.conv_kernel, config.conv_stride)

    @cached_property
    def module(self) -> Any:
        model = self._load().to(self.device)
        warnings.filterwarnings("ignore", "Support for mismatched key_padding_mask")  # WavLM's own doing
        positions = model.encoder.pos_conv_embed
        if self.device.type == "cpu" and self.dtype == torch.float32:
            positions.conv = FourierConvolution(positions.conv)
        elif parametrize.is_parametrized(conv := positions.conv):
            parametrize.remove_parametrizations(
                conv, "weight"
            )  # or each pass works the weight norm out again
        if self.int8:
            quantise_blocks(model.encoder.layers)
        return model

    @cached_property
    def normalises(self) -> bool:
        """Whether each clip is brought to mean 0 and variance 1, as the checkpoint's preprocessor says."""
        path = self.checkpoint.folder / "preprocessor_config.json"
        if path.exists():
            return bool(json.loads(path.read_bytes()).get("do_normalize", True))
        warnings.warn(
            f"{self.name} has no {path.name}; clips are normalised, as is the default.", stacklevel=2
        )
        return True

    @property
    def meta(self) -> dict[str, Any]:
        return super().meta | {"do_normalize": self.normalises}

    @property
    def traced_blocks(self) -> Any:
        return self.traced.encoder.layers

    def batch_size(self, samples: int) -> int:
        # A batch norm before the positional convolution would turn padding into something it can see.
        alone = getattr(self.config, "conv_pos_batch_norm", False)
        return 1 if alone else super().batch_size(samples)

    @torch.no_grad()
    def batch(self, waves: Sequence[np.ndarray]) -> tuple[Any, dict[str, Tensor]]:
        features = [self._convolutions(self._wave(wave)) for wave in waves]
        hidden = self.module.feature_projection(pad_sequence(features, batch_first=True))
        mask = pad_sequence(
            [torch.ones_like(each[:, 0], dtype=torch.bool) for each in features], batch_first=True
        )
        hidden = hidden[0] if isinstance(hidden, tuple) else hidden
        return self.traced.encoder, {"hidden_states": hidden, "attention_mask": mask}

    def _inputs(self, wave: np.ndarray) -> dict[str, Tensor]:
        return {"input_values": self._wave(wave)[None].to(self.dtype)}

    def _wave(self, wave: np.ndarray) -> Tensor:
        wave = (wave - wave.mean()) / np.sqrt(wave.var() + 1e-7) if self.normalises else wave
        return torch.tensor(wave, dtype=torch.float32, device=self.device)

    @cached_property
    def _convolutions(self) -> Convolutions:
        return Convolutions(self.module.feature_extractor, self.int8)


class WhisperEncoder(Encoder):
    """Whisper hears every clip padded to 30 s, as in its training. The padding's frames are dropped."""

    window, hop, offset = 320, 320, -160

    @cached_property
    def module(self) -> Any:
        encoder = self._load("encoder.").encoder.to(self.device)
        if self.int8:
            quantise_blocks(encoder.layers)
        return encoder

    @property
    def traced_blocks(self) -> Any:
        return self.traced.layers

    def frame_count(self, samples: int) -> int:
        return math.ceil(samples / self.hop)

    def batch_size(self, samples: int) -> int:
        return max(1, self._batch_frames // self.config.max_source_positions)

    def batch(self, waves: Sequence[np.ndarray]) -> tuple[Any, dict[str, Tensor]]:
        return self.traced, {"input_features": torch.cat([self._inputs(w)["input_features"] for w in waves])}

    def _inputs(self, wave: np.ndarray) -> dict[str, Tensor]:
        features = self._extractor(wave, sampling_rate=RATE, return_tensors="pt").input_features
        return {"input_features": features.to(self.device, self.dtype)}

    @cached_property
    def _extractor(self) -> Any:
        from transformers import WhisperFeatureExtractor

        return WhisperFeatureExtractor(feature_size=self.config.num_mel_bins)
