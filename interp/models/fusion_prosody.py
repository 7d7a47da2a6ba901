"""A small encoder from a spectrogram to 64 numbers every 20 ms, taught to predict prosodic cues."""

from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from interp.speech.audio import RATE, resample
from interp.speech.clip import Clip
from interp.speech.prosody import CUES

WIDTH = 64
_FLOOR = 1e-6
SILENCE = float(np.log(_FLOOR))
VOICING = CUES.index("voicing")
_BANDS, _HIDDEN = 80, 128
_HOP, _WINDOW, _FFT = RATE // 50, RATE // 20, 1024  # 50 ms of sound shows a low voice's harmonics


def spectrogram(clip: Clip) -> Tensor:
    """Log mel power (frames, bands), at the times of `cue_tracks`. The clip's level is kept."""
    wave = torch.tensor(resample(clip.audio, clip.rate, RATE))
    window = torch.hann_window(_WINDOW)
    spectrum = torch.stft(wave, _FFT, _HOP, _WINDOW, window, pad_mode="constant", return_complex=True)
    return (spectrum.abs().square().T @ _filters() + _FLOOR).log()


@cache
def _filters() -> Tensor:
    from transformers.audio_utils import mel_filter_bank

    return torch.from_numpy(mel_filter_bank(_FFT // 2 + 1, _BANDS, 40, RATE / 2, RATE).astype(np.float32))


class Standardiser(nn.Module):
    """Brings each column to mean 0 and variance 1, as they were in the frames that it was made from."""

    mean: Tensor
    spread: Tensor

    def __init__(self, frames: Tensor) -> None:
        super().__init__()
        mean = frames.nanmean(dim=0).nan_to_num()
        spread = (frames - mean).square().nanmean(dim=0).sqrt()
        self.register_buffer("mean", mean)
        self.register_buffer("spread", torch.where(spread > 1e-6 * mean.abs(), spread, 1))

    def forward(self, frames: Tensor) -> Tensor:
        return (frames - self.mean) / self.spread


class ProsodyEncoder(nn.Module):
    """Convolutions that see 0.38 s around each frame. `bands` and `cues` are its training frames."""

    def __init__(self, bands: Tensor, cues: Tensor) -> None:
        super().__init__()
        self.bands, self.cues = Standardiser(bands), Standardiser(cues)
        self.opening = nn.Conv1d(_BANDS, _HIDDEN, 5, padding="same")
        self.blocks = nn.ModuleList(
            nn.Conv1d(_HIDDEN, _HIDDEN, 3, padding="same", dilation=gap) for gap in (1, 2, 4)
        )
        self.closing = nn.Sequential(nn.Linear(_HIDDEN, WIDTH), nn.LayerNorm(WIDTH))
        self.head = nn.Linear(WIDTH, len(CUES))

    def forward(self, bands: Tensor) -> Tensor:
        """The representation (..., frames, 64) of a spectrogram (..., frames, bands)."""
        hidden = F.gelu(self.opening(self.bands(bands).mT))
        for block in self.blocks:
            hidden = hidden + F.gelu(block(hidden))
        return self.closing(hidden.mT)

    def losses(self, bands: Tensor, cues: Tensor) -> dict[str, Tensor]:
        """Squared error of each standardised cue, and cross-entropy of voicing, where the cue is not NaN."""
        guesses, wanted, known = self.head(self(bands)), self.cues(cues).nan_to_num(), ~cues.isnan()
        errors = list((guesses - wanted).square().unbind(dim=-1))
        errors[VOICING] = F.binary_cross_entropy_with_logits(
            guesses[..., VOICING], cues[..., VOICING].nan_to_num(), reduction="none"
        )
        return {
            name: (error * mask).sum() / mask.sum().clamp(min=1)
            for name, error, mask in zip(CUES, errors, known.unbind(dim=-1), strict=True)
        }

    def predict(self, bands: Tensor) -> Tensor:
        """The cues in their own units, with voicing as a probability."""
        guesses = self.head(self(bands))
        cues = guesses * self.cues.spread + self.cues.mean
        cues[..., VOICING] = guesses[..., VOICING].sigmoid()
        return cues
