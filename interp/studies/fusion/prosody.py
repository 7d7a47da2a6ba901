"""Phase 1: train the prosody encoder, and score it on clips that it never heard."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from interp.models.fusion_prosody import SILENCE, VOICING, ProsodyEncoder, spectrogram
from interp.progress import progress
from interp.speech.audio import read_audio
from interp.speech.clip import Clip
from interp.speech.prosody import CUES, cue_tracks
from interp.training import Batches, seeded, train

_PIECE, _BATCH, _RATE = 100, 8, 3e-3  # a piece is 2 s of frames


def train_prosody(
    files: Sequence[str], epochs: int, seed: int, device: torch.device, checkpoint: Path
) -> ProsodyEncoder:
    """The encoder after its last step, frozen. Nothing is chosen by a score."""
    bands, cues = _examples(files)
    with seeded(seed):
        model = ProsodyEncoder(torch.cat(bands), torch.cat(cues)).to(device)
    pieces = [
        (clip, min(start, max(len(frames) - _PIECE, 0)))
        for clip, frames in enumerate(bands)
        for start in range(0, len(frames), _PIECE)
    ]
    order = Batches(len(pieces), _BATCH, seed)

    def loss(step: int) -> dict[str, Tensor]:
        def batch(tracks: list[Tensor], padding: float) -> Tensor:
            cut = [tracks[clip][start : start + _PIECE] for clip, start in (pieces[n] for n in order[step])]
            return pad_sequence(cut, batch_first=True, padding_value=padding).to(device)

        return model.losses(batch(bands, SILENCE), batch(cues, torch.nan))

    steps = epochs * order.per_epoch
    train(
        model, loss, steps, rate=_RATE, seed=seed, checkpoint=checkpoint, label="Training the prosody encoder"
    )
    return model.requires_grad_(False)


def represent(model: ProsodyEncoder, clip: Clip) -> np.ndarray:
    """(frames, 64)."""
    return model(spectrogram(clip).to(model.head.weight.device)).cpu().numpy()


def score_prosody(model: ProsodyEncoder, files: Sequence[str]) -> list[dict[str, Any]]:
    """R² of each cue where it is defined, or accuracy for voicing. `floor` is the best constant's score."""
    bands, cues = _examples(files)
    guesses = torch.cat([model.predict(each.to(model.head.weight.device)).cpu() for each in bands]).numpy()
    rows = []
    for number, (name, true, guess) in enumerate(
        zip(CUES, torch.cat(cues).numpy().T, guesses.T, strict=True)
    ):
        true, guess = true[~np.isnan(true)].astype(float), guess[~np.isnan(true)]
        metric, score, floor = "r2", np.nan, 0.0
        if number == VOICING:
            metric, score, floor = (
                "accuracy",
                np.mean(true == (guess > 0.5)),
                max(true.mean(), 1 - true.mean()),
            )
        elif len(true) and true.var():
            score = 1 - np.mean((true - guess) ** 2) / true.var()
        rows.append({"cue": name, "frames": len(true), "metric": metric, "score": score, "floor": floor})
    return rows


def _examples(files: Sequence[str]) -> tuple[list[Tensor], list[Tensor]]:
    """Each clip's spectrogram and cues, frame for frame."""
    bands, cues = [], []
    with progress("Measuring prosody", len(files)) as advance:
        for file in files:
            clip = read_audio(file)
            heard, measured = spectrogram(clip), torch.from_numpy(cue_tracks(clip.audio, clip.rate))
            bands.append(heard[: len(measured)])
            cues.append(measured[: len(heard)])
            advance(1)
    return bands, cues
