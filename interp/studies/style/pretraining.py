"""From recordings to a prosody-only encoder, in a folder that loads like any other checkpoint."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from safetensors.numpy import load_file, save_file
from sklearn.cluster import KMeans

from interp.activations.pooled import stamp
from interp.errors import InterpError
from interp.evaluators.sources import Sounds, chunks
from interp.files import atomic, digest
from interp.formats import reading
from interp.models.devices import pick_device
from interp.models.prosodic.encoder import LONGEST, MASK, SIZES, TOKENS, new_config, padded
from interp.models.prosodic.features import VERSION, WEIGHTS, nearest_tokens, prosodic_features
from interp.progress import progress
from interp.runs import Run, open_run
from interp.speech.audio import RATE, resample
from interp.studies.capture import UNIT, recordings
from interp.training import Batches, seeded, train

KIND = "prosody-encoder"
FIRST_SHARE, LAST_SHARE, LONGEST_SPAN = 0.01, 0.20, 10
_RECIPES = {"paper": (10, 64, 3e-4), "small": (2, 4, 2e-3)}  # epochs, batch size and learning rate
_SHORTEST, _SAMPLED_FRAMES, _TESTED = 2 * LONGEST_SPAN, 100_000, 200


def train_prosody_encoder(
    manifest: Sounds,
    out: str | Path = "runs/prosody-encoder",
    *,
    size: str = "small",
    epochs: int | None = None,
    seed: int = 0,
    device: str | None = None,
) -> pd.DataFrame:
    """Train the encoder into `out`, and say how well it fills masked spans of held-out clips.

    Clips whose `split` is `test` are held out, or else one in twenty. The same call resumes.
    """
    if size not in SIZES:
        raise InterpError(f"There is no size '{size}'; choose {' or '.join(SIZES)}.")
    usual_epochs, batch, rate = _RECIPES[size]
    if (epochs := usual_epochs if epochs is None else epochs) < 1:
        raise InterpError("Training takes at least one epoch; give more.")
    place, table = pick_device(device), recordings(manifest)
    held = table["split"].astype(str).str.lower().eq("test").to_numpy() if "split" in table else None
    if held is None or not held.any():
        held = np.random.default_rng(seed).permutation(len(table)) % 20 == 0
    if held.all():
        raise InterpError("No clip is left to train on; give two or more, and mark some other than test.")
    data = digest([[stamp(file) for file in table["file"]], held.tolist()])
    settings = {"size": size, "epochs": epochs, "seeds": [seed], "features": VERSION, "clips": data}
    with open_run(out, KIND, settings) as run:
        if (row := run.record("result")) is None or not (run.folder / "model.safetensors").exists():
            parts = _measure(run, table[~held], "train")
            centres = _centres(run, parts, seed)
            rows, tested = _rows(parts, centres), _rows(_measure(run, table[held][:_TESTED], "test"), centres)
            model = _train(run.folder, new_config(size, centres), rows, epochs, batch, rate, seed, place)
            row = {
                "parameters": model.num_parameters(),
                "hours": sum(map(len, rows)) / 62.5 / 3600,
                **_evaluate(model, tested, np.bincount(np.concatenate(rows)).argmax(), seed),
            }
            with atomic(run.folder / "model.safetensors") as scratch:
                weights = {name: value.cpu().numpy() for name, value in model.state_dict().items()}
                save_file(weights, scratch, {"format": "pt"})
            with atomic(run.folder / "config.json") as scratch:
                model.config.to_json_file(scratch)
            run.finish("result", row)
    result = pd.DataFrame([{"model": str(run.folder), **row}])
    result.attrs = settings | {"model": str(run.folder)}
    return result


def masking_share(step: int, steps: int) -> float:
    """The curriculum: the share of tokens masked rises evenly over the first half of training."""
    return FIRST_SHARE + (LAST_SHARE - FIRST_SHARE) * min(1.0, 2 * step / steps)


def masked_spans(length: int, share: float, random: np.random.Generator) -> np.ndarray:
    """Which of `length` tokens to hide: spans of 1 to 10, until they make up that share."""
    hidden, wanted = np.zeros(length, bool), max(1, round(share * length))
    while (left := wanted - hidden.sum()) > 0:
        span = min(random.integers(1, LONGEST_SPAN + 1), left)
        start = random.integers(length - span + 1)
        hidden[start : start + span] = True
    return hidden


def _measure(run: Run, table: pd.DataFrame, name: str) -> list[Path]:
    """Files that hold the features of the clips, by their number."""
    parts = {run.folder / "features" / f"{name}-{n:07d}.safetensors": n for n in range(0, len(table), UNIT)}
    with progress("Measuring prosody", len(table)) as advance:
        for path, first in parts.items():
            part = table.iloc[first : first + UNIT]
            if not path.exists():
                waves = (resample(c.audio, c.rate, RATE) for chunk in chunks(part) for c in chunk.clips)
                found = {f"{n:03d}": prosodic_features(w).astype(np.float16) for n, w in enumerate(waves)}
                with atomic(path) as scratch:
                    save_file(found, scratch)
            advance(len(part))
    return list(parts)


def _read(path: Path) -> list[np.ndarray]:
    with reading(path, "a file of features", "delete it to redo that work"):
        return [features.astype(np.float32) for _, features in sorted(load_file(path).items())]


def _centres(run: Run, parts: Sequence[Path], seed: int) -> np.ndarray:
    """The tokens, by K-means on weighted features of frames from all over the corpus."""
    if (centres := run.record("tokens")) is None:
        random, each = np.random.default_rng(seed), _SAMPLED_FRAMES // len(parts) + 1
        # The copy lets go of the frames that were not drawn.
        sample = np.concatenate([random.permutation(np.concatenate(_read(p)))[:each].copy() for p in parts])
        if len(np.unique(sample, axis=0)) < 2 * TOKENS:
            raise InterpError(f"The clips hold too little speech to fit {TOKENS} tokens on; give more.")
        fitted = KMeans(TOKENS, n_init=1, random_state=seed).fit(sample * WEIGHTS)
        run.finish("tokens", centres := (fitted.cluster_centers_ / WEIGHTS).tolist())
    return np.array(centres, np.float32)


def _rows(parts: Sequence[Path], centres: np.ndarray) -> list[np.ndarray]:
    """The clips' tokens, in rows that fit the model."""
    clips = [nearest_tokens(features, centres).astype(np.uint8) for path in parts for features in _read(path)]
    kept = [tokens for tokens in clips if len(tokens) >= _SHORTEST]
    if len(kept) < len(clips):
        warnings.warn(
            f"{len(clips) - len(kept)} clips are unreadable, too short or not speech.", stacklevel=3
        )
    return [row for tokens in kept for row in np.array_split(tokens, -(-len(tokens) // LONGEST))]


def _train(
    folder: Path,
    config: Any,
    rows: Sequence[np.ndarray],
    epochs: int,
    batch: int,
    rate: float,
    seed: int,
    device: torch.device,
) -> Any:
    from transformers import ModernBertForMaskedLM

    with seeded(seed):
        model = ModernBertForMaskedLM(config).to(device)
    order = Batches(len(rows), batch, seed, [len(row) for row in rows])
    steps = epochs * order.per_epoch

    def loss(step: int) -> torch.Tensor:
        random = np.random.default_rng([seed, step])
        logits, truth, _ = _fill(model, [rows[n] for n in order[step]], masking_share(step, steps), random)
        return torch.nn.functional.cross_entropy(logits, truth)

    train(model, loss, steps, rate=rate, seed=seed, checkpoint=folder / "checkpoint.safetensors")
    return model


def _fill(
    model: Any, rows: Sequence[np.ndarray], share: float, random: np.random.Generator
) -> tuple[torch.Tensor, torch.Tensor, list[np.ndarray]]:
    """The model's logits at masked places, the tokens that were there, and each row's mask."""
    masks = [masked_spans(len(row), share, random) for row in rows]
    inputs = padded([np.where(mask, MASK, row) for row, mask in zip(rows, masks, strict=True)], model.device)
    hidden = inputs["input_ids"] == MASK
    logits = model.decoder(model.head(model.model(**inputs).last_hidden_state[hidden]))
    return logits, padded(rows, model.device)["input_ids"][hidden], masks


@torch.no_grad()
def _evaluate(model: Any, rows: Sequence[np.ndarray], commonest: np.integer, seed: int) -> dict[str, float]:
    """Accuracy on masked tokens, beside copying the nearest one in sight and naming the commonest."""
    random, hits = np.random.default_rng(seed), [np.zeros((0, 3))]
    for row in rows:
        logits, _, (mask,) = _fill(model, [row], LAST_SHARE, random)
        hidden, seen = np.flatnonzero(mask), np.flatnonzero(~mask)
        copied = row[seen[np.abs(hidden[:, None] - seen).argmin(axis=1)]]
        guesses = np.broadcast_arrays(logits.argmax(dim=1).cpu().numpy(), copied, commonest)
        hits.append(np.transpose(guesses) == row[hidden, None])
    table = pd.DataFrame(np.concatenate(hits), columns=["accuracy", "accuracy_copying", "floor"])
    return table.mean().to_dict()
