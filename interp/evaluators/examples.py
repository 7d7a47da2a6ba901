"""The features that a judge learns from: each clip three ways, and what each kind of damage does."""

import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from interp.evaluators import damage
from interp.evaluators.judge import Listener
from interp.evaluators.labelled import neutral_sample
from interp.evaluators.sources import all_clips, chunks
from interp.evaluators.windows import timeline_windows
from interp.files import digest
from interp.progress import progress
from interp.runs import open_run
from interp.speech.audio import RATE, resample
from interp.speech.clip import Clip

SHIFT_CLIPS = 96


def listen(
    listener: Listener, table: pd.DataFrame, seed: int, work: Path
) -> tuple[np.ndarray, list[str | None]]:
    """Features [clips, 3, width] and each clip's problem. Finished pieces are kept in the folder `work`."""
    parts, problems = [], []
    with open_run(work, "judge fit", {"seed": seed}) as run, progress("Listening", len(table)) as advance:
        for chunk in chunks(table):
            sounds = [resample(clip.audio, clip.rate, RATE) for clip in chunk.clips]
            seeds = [[seed, zlib.crc32(audio.tobytes())] for audio in sounds]
            if run.record(unit := digest(seeds)) is None:
                np.save(work / f"{unit}.npy", _three_ways(listener, sounds, seeds))
                run.finish(unit, len(sounds))
            parts.append(np.load(work / f"{unit}.npy"))
            problems += chunk.problems
            advance(len(sounds))
    return np.concatenate(parts), problems


def _three_ways(listener: Listener, sounds: list[np.ndarray], seeds: list[list[int]]) -> np.ndarray:
    """Each clip as recorded, after random damage, and as one of its timeline windows."""
    features = listener.features([Clip(audio, RATE) for audio in sounds])[:, None].repeat(3, axis=1)
    rows = np.flatnonzero(~np.isnan(features[:, 0, 0]))
    spoiled = [Clip(damage.at_random(sounds[n], np.random.default_rng(seeds[n])), RATE) for n in rows]
    features[rows, 1] = listener.features(spoiled)
    excerpts = (_excerpt(sounds[n], np.random.default_rng(seeds[n])) for n in rows)
    features[rows, 2] = listener.embed_all(map(listener.prepare, excerpts))
    return np.where(np.isnan(features), features[:, :1], features)


def _excerpt(audio: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    windows = [window for window in timeline_windows(audio)[1] if window is not None] or [audio[:RATE]]
    return windows[rng.integers(len(windows))]


def damage_shifts(listener: Listener, table: pd.DataFrame, clean: np.ndarray, seed: int) -> np.ndarray:
    """How each trained kind of damage moves the features on average [kinds, width]."""
    rng = np.random.default_rng(seed)
    chosen = neutral_sample(table, SHIFT_CLIPS, rng)
    chosen = table.index[:SHIFT_CLIPS] if chosen.empty else chosen
    clips, shifts = all_clips(table.loc[chosen]), []
    with progress("Learning damage", len(damage.TRAINED)) as advance:
        for spoil in damage.TRAINED.values():
            moved = listener.features([damage.spoiled(clip, spoil, rng) for clip in clips]) - clean[chosen]
            shifts.append(np.nan_to_num(moved).mean(axis=0))
            advance(1)
    return np.array(shifts)
