"""Directions of delivery: real recordings go through a speaker's codec, and their states are compared."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from joblib import hash as content_hash
from safetensors.torch import load, save
from torch import Tensor

from interp.activations.passes import Pass
from interp.emotions import canonical
from interp.errors import InterpError
from interp.evaluators.sources import Sounds, chunks, clip_table
from interp.files import atomic, cache_path, digest
from interp.manifest import column
from interp.models.speaker import Speaker
from interp.progress import progress
from interp.speech.audio import speech_mask
from interp.speech.clip import Clip
from interp.speech.text import spoken_words
from interp.steering.direction import Direction

SETS = 60
_CACHE_FORMAT = 1


@dataclass(frozen=True, eq=False)
class Deliveries:
    """`states` (sets, emotions, layers + 1, width) and `norms` (the same, less width) are means over speech.

    `sets` has each set's `speaker` and `text`. The first of `emotions` is neutral.
    """

    sets: pd.DataFrame
    emotions: list[str]
    states: Tensor
    norms: Tensor
    meta: dict[str, Any]

    def differences(self, emotion: str) -> Tensor:
        return self.states[:, self.emotions.index(emotion)] - self.states[:, 0]

    def direction(self, emotion: str) -> Direction:
        meta = self.meta | {"emotion": emotion}
        return Direction(self.differences(emotion).mean(0), self.norms[:, 0].mean(0), meta)


def matched_sets(recordings: Sounds, emotions: Sequence[str], most: int, seed: int) -> pd.DataFrame:
    """The clips of at most `most` sets, each with a neutral clip and one of every emotion, in that order.

    A set shares its speaker and words. Where that would lose over half of the sets, it shares the words
    alone, or else the speaker alone, or nothing. `attrs["matched_on"]` says which.
    """
    table, names = clip_table(recordings), ["neutral", *emotions]
    if "neutral" in emotions or most < 1:
        raise InterpError(
            "A direction leads away from neutral clips; give another emotion, and a set or more."
        )
    labels = column(table, "emotion").astype("str").map(canonical, na_action="ignore")
    if absent := [name for name in names if name not in set(labels)]:
        known = ", ".join(sorted(labels.dropna().unique()))
        raise InterpError(f"The recordings have no {absent[0]} clips (only {known}); add some.")
    table = table.assign(emotion=pd.Categorical(labels.where(labels.isin(names)), names)).dropna(
        subset="emotion"
    )
    if column(table, "text").isna().any():
        raise InterpError("A speaker needs the words of every recording; fill in the text column.")
    words = {text: " ".join(spoken_words(str(text))) for text in table.text.unique()}
    table = table.assign(words=table.text.map(words), nothing=0).sample(frac=1, random_state=seed)

    possible = min(most, table.emotion.value_counts().min())
    for keys in (["speaker", "words"], ["words"], ["speaker"], ["nothing"]):
        if set(keys) <= set(table):
            turn = table.groupby([*keys, "emotion"], dropna=False).cumcount()
            sets = table.groupby([*keys, turn], sort=False, dropna=False).ngroup()
            whole = sets[sets.map(sets.value_counts()) == len(names)].unique()
            if 2 * len(whole) >= possible:
                break
    kept = np.random.default_rng(seed).permutation(whole)[:most]
    table = table.assign(set=sets)[sets.isin(kept)].sort_values(["set", "emotion"], ignore_index=True)
    table.attrs = {"matched_on": [key for key in keys if key != "nothing"]}
    return table


def read_deliveries(speaker: Speaker, clips: pd.DataFrame, voice: str | None = None) -> Deliveries:
    """The states of `matched_sets`. Each clip's are cached, and a set with an unusable clip is left out."""
    speaker.check_texts(clips.text.unique().tolist())
    plan = Pass(speaker, tuple(range(speaker.layers + 1)), "all", speaker.check_voice(voice))
    settings = speaker.meta | {"voice": plan.voice, "source": "recordings"}
    folder, found, problems = cache_path("readings", digest([_CACHE_FORMAT, settings])), {}, {}
    with progress("Reading recordings", len(clips)) as advance:
        for chunk in chunks(clips):
            for row, clip, problem in zip(chunk.rows, chunk.clips, chunk.problems, strict=True):
                file = folder / f"{content_hash([clip.audio, clip.rate, clip.text])}.safetensors"
                try:
                    if problem:
                        raise InterpError(problem)
                    if not file.exists():
                        with atomic(file) as scratch:
                            scratch.write_bytes(save(_means(plan, clip)))
                    found[row] = load(file.read_bytes())
                except InterpError as error:
                    problems[row] = f"{clips.get('path', clips.text)[row]}: {error}"
                advance(1)

    kept, emotions = clips[~clips.set.isin(clips.set[list(problems)])], list(clips.emotion.cat.categories)
    if kept.empty:
        raise InterpError(f"No set of recordings is usable ({next(iter(problems.values()))}); check them.")
    sets, left_out = kept.drop_duplicates("set"), clips.set.nunique() - kept.set.nunique()
    if problems:
        first = next(iter(problems.values()))
        warnings.warn(f"{left_out} of {clips.set.nunique()} sets are left out, such as {first}", stacklevel=2)
    states, norms = (
        torch.stack([found[row][name] for row in kept.index]).unflatten(0, (-1, len(emotions)))
        for name in ("state", "norm")
    )
    meta = settings | {"fingerprint": speaker.fingerprint, "sets": len(sets), "sets_left_out": left_out}
    return Deliveries(sets.reset_index(drop=True), emotions, states, norms, meta | clips.attrs)


def _means(plan: Pass, clip: Clip) -> dict[str, Tensor]:
    take = plan.take(clip)
    speech = speech_mask(clip.audio, clip.rate, *take.times.T)
    if not speech.any():
        raise InterpError("it has no frame of speech")
    (piece,) = plan.pieces([take])
    states = piece.states.cpu()[:, speech]
    return {"state": states.mean((1, 2)), "norm": states.norm(dim=3).mean((1, 2))}


def delivery_direction(
    speaker: Speaker, emotion: str, recordings: Sounds, sets: int, voice: str | None, seed: int
) -> Direction:
    clips = matched_sets(recordings, [canonical(emotion)], sets, seed)
    if "words" not in clips.attrs["matched_on"]:
        warnings.warn("These clips differ in their words too, so the direction mixes both.", stacklevel=3)
    return read_deliveries(speaker, clips, voice).direction(canonical(emotion))
