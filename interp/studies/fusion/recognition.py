"""Phase 2: train one condition's recogniser on one corpus, and transcribe the test clips."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from interp.errors import InterpError
from interp.models.fusion_recogniser import BLANK, FusionRecogniser
from interp.progress import progress
from interp.studies.fusion.auxiliary import INPUTS, Auxiliary
from interp.studies.fusion.states import States
from interp.training import Batches, seeded, train

CONDITIONS = ("baseline", "null", "learned")
MAX_WIDTH = 2048
# What each condition is given. The first is what it trains on.
_GIVEN = {"baseline": ("zeroed",), "null": ("zeroed",), "learned": INPUTS}


@dataclass(frozen=True)
class Recipe:
    """How the recognisers are trained, which is the same in every condition."""

    epochs: int
    width: int
    batch_size: int
    rate: float

    def __post_init__(self) -> None:
        if (
            min(self.epochs, self.width, self.batch_size) < 1
            or self.width > MAX_WIDTH
            or not 0 < self.rate < 1
        ):
            raise InterpError(
                f"Give epochs and a batch size of at least 1, a width from 1 to {MAX_WIDTH:,}, "
                "and a learning rate between 0 and 1."
            )


@dataclass(frozen=True, eq=False)
class Corpus:
    """The usable train and test clips of one manifest. Nothing is computed until it is needed."""

    name: str
    states: States
    auxiliary: Callable[[], Auxiliary]

    @property
    def clips(self) -> pd.DataFrame:
        return self.states.clips

    def rows(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.clips["split"] == split)

    @cached_property
    def letters(self) -> list[str]:
        """The characters of the training transcripts. Letter n is class n + 1."""
        return sorted(set("".join(self.clips["words"][self.rows("train")])))


def run_condition(
    corpus: Corpus, condition: str, seed: int, recipe: Recipe, checkpoint: Path
) -> dict[str, Any]:
    """The size, each epoch's loss, the transcripts for each input, and each layer's relative residual."""
    encoder, auxiliary, rows = corpus.states.encoder, corpus.auxiliary(), corpus.rows("train")
    frames, words = corpus.clips["frames"].to_numpy(), corpus.clips["words"].to_numpy()
    fused = 0 if condition == "baseline" else auxiliary.width
    with seeded(seed):
        model = FusionRecogniser(encoder.layers, encoder.width, len(corpus.letters), fused, recipe.width)
    model.to(encoder.device)
    order = Batches(len(rows), recipe.batch_size, seed, frames[rows].tolist())
    classes = {letter: number for number, letter in enumerate(corpus.letters, 1)}

    def loss(step: int) -> Tensor:
        batch = rows[order[step]].tolist()
        lengths, texts = frames[batch].tolist(), words[batch]
        given = auxiliary.read(batch, _GIVEN[condition][0]).to(encoder.device)
        targets = torch.tensor([classes[letter] for text in texts for letter in text], device=encoder.device)
        scores = model(corpus.states.read(batch), given, lengths)
        return F.ctc_loss(scores, targets, torch.tensor(lengths), torch.tensor(list(map(len, texts))), BLANK)

    label = f"{corpus.name}, {condition}, seed {seed}"
    steps = recipe.epochs * order.per_epoch
    history = train(model, loss, steps, rate=recipe.rate, seed=seed, checkpoint=checkpoint, label=label)
    return {
        "trainable": model.trainable,
        "losses": history["loss"].to_numpy().reshape(recipe.epochs, -1).mean(axis=1).tolist(),
        "states": "computed" if corpus.states.stored is None else "stored",
        **_test(model, corpus, _GIVEN[condition], seed, recipe.batch_size),
    }


@torch.no_grad()
def _test(
    model: FusionRecogniser, corpus: Corpus, inputs: tuple[str, ...], seed: int, size: int
) -> dict[str, Any]:
    rows, frames = corpus.rows("test"), corpus.clips["frames"].to_numpy()
    by_length = rows[np.argsort(frames[rows], kind="stable")].tolist()
    heard: dict[str, dict[int, str]] = {kind: {} for kind in inputs}
    residuals = torch.zeros(len(model.fusions), dtype=torch.float64)
    with progress("Transcribing", len(rows)) as advance:
        for start in range(0, len(rows), size):
            batch = by_length[start : start + size]
            states, lengths = corpus.states.read(batch), frames[batch].tolist()
            for kind in inputs:
                given = corpus.auxiliary().read(batch, kind, seed).to(states.device)
                best = model(states, given, lengths).argmax(dim=2).T.cpu()
                for row, path, length in zip(batch, best, lengths, strict=True):
                    heard[kind][row] = spell(path[:length], corpus.letters)
                if model.fusions and kind == inputs[0]:
                    residuals += model.residual_sizes(states, given).sum(dim=1).cpu()
            advance(len(batch))
    return {
        "heard": {kind: [texts[row] for row in rows] for kind, texts in heard.items()},
        "residuals": (residuals / frames[rows].sum()).tolist(),
    }


def spell(path: Tensor, letters: list[str]) -> str:
    """The text of a class for each frame: repeats merge, and then blanks go."""
    return " ".join("".join(letters[n - 1] for n in path.unique_consecutive().tolist() if n != BLANK).split())
