"""How much of the auxiliary input each frozen layer already holds, by linear readers on training clips."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from interp.probes.labels import Labels
from interp.probes.moments import accumulate
from interp.probes.ridge import cross_validate, predict
from interp.probes.splits import FEWEST_GROUPS, make_design, sums_by
from interp.progress import progress
from interp.speech.audio import read_audio, speech_mask
from interp.stats import Interval, jackknife
from interp.studies.fusion.recognition import Corpus

_CLIPS, _FRAMES = 300, 15_000


def probe_auxiliary(corpus: Corpus, seed: int) -> list[dict[str, Any]]:
    """A row a layer: R² pooled over the input's columns, on held-out speakers, or clips if those are few.

    `r2_other` is the same for another utterance's input. There are no rows if even clips are too few.
    """
    rng = np.random.default_rng(seed)
    rows = np.sort(rng.permutation(corpus.rows("train"))[:_CLIPS]).tolist()
    states, targets, clips = _sample(corpus, rows, seed)
    speakers = corpus.clips["speaker"][clips]
    group = "speaker" if speakers.nunique() >= FEWEST_GROUPS else "clip"
    if len(set(clips)) < FEWEST_GROUPS:
        return []
    design = make_design(len(clips), speakers if group == "speaker" else clips, clips, seed=seed)
    labels, folds, found = [Labels(target) for target in targets], design.fold_rows(), []
    with progress("Probing", len(states)) as advance:
        for layer, x in enumerate(states):
            fits = cross_validate(accumulate(x, labels, folds), labels).fits
            guesses = predict(x, labels, folds, fits)
            true, other = (_pooled_r2(*pair, design.groups) for pair in zip(targets, guesses, strict=True))
            scores = {"r2": true.value, "r2_low": true.low, "r2_high": true.high, "r2_other": other.value}
            found.append({"layer": layer, **scores, "group": group, "frames": len(clips)})
            advance(1)
    return found


def _sample(corpus: Corpus, rows: list[int], seed: int) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
    """Speech frames at random: (layers, frames, width) states, the true and other input, and their clips."""
    encoder, rng, masks = corpus.states.encoder, np.random.default_rng([seed, 1]), []
    for row in rows:
        clip = read_audio(corpus.clips["file"][row])
        masks.append(speech_mask(clip.audio, clip.rate, *encoder.times(clip).T))
    share = _FRAMES / max(sum(mask.sum() for mask in masks), 1)
    masks = [mask & (rng.random(len(mask)) < share) for mask in masks]
    clips = np.repeat(rows, [mask.sum() for mask in masks])
    states = np.empty((encoder.layers + 1, len(clips), encoder.width), np.float32)
    for row, mask in zip(rows, masks, strict=True):
        states[:, clips == row] = corpus.states.read([row]).cpu()[:, torch.from_numpy(mask)].numpy()
    kept = np.concatenate(masks)
    return (
        states,
        [corpus.auxiliary().read(rows, kind, seed).numpy()[kept] for kind in ("true", "other")],
        clips,
    )


def _pooled_r2(true: np.ndarray, guess: np.ndarray, groups: np.ndarray) -> Interval:
    """The share of the columns' summed variance that is explained, with an interval over groups."""

    def r2(sums: np.ndarray) -> np.ndarray:
        variance = sums[..., 2] - (sums[..., 3:] ** 2).sum(axis=-1) / sums[..., 0]
        return 1 - sums[..., 1] / variance

    errors, squares = (np.square(x, dtype=float).sum(axis=1) for x in (true - guess, true))
    found = jackknife(r2, sums_by(groups, np.column_stack([np.ones(len(true)), errors, squares, true])))
    return replace(found, high=float(np.minimum(found.high, 1)))
