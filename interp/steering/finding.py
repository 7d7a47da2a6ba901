"""Finding an emotion's direction: mean state while speaking emotional sentences, minus that for flat ones."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor

from interp.emotions import canonical
from interp.errors import InterpError
from interp.evaluators.sources import Sounds
from interp.files import atomic, cache_path, digest
from interp.models.decode import Generation
from interp.models.loading import as_speaker
from interp.models.sampling import Sampling
from interp.models.speaker import Speaker
from interp.progress import progress
from interp.speech.audio import read_audio
from interp.speech.clip import Clip
from interp.steering.direction import Direction
from interp.steering.recordings import SETS, delivery_direction
from interp.steering.sentences import bundled, tidy

_CACHE_FORMAT = 1


@dataclass(frozen=True)
class Reading:
    """One spoken sentence. `state` (layers + 1, width) and `norm` (layers + 1,) are means over its speech."""

    text: str
    generation: Generation
    state: Tensor
    norm: Tensor
    file: Path


@dataclass(frozen=True)
class Contrast:
    """The spoken sentences that a direction is made from."""

    emotional: list[Reading]
    flat: list[Reading]
    meta: dict[str, Any]

    def direction(self, shuffle: int | None = None) -> Direction:
        """With a `shuffle` seed, the control that gives the two labels to the sentences at random."""
        states = torch.stack([reading.state for reading in (*self.emotional, *self.flat)])
        if shuffle is not None:
            states = states[np.random.default_rng(shuffle).permutation(len(states))]
        count, norms = len(self.emotional), torch.stack([reading.norm for reading in self.flat]).mean(0)
        return Direction(states[:count].mean(0) - states[count:].mean(0), norms, self.meta)


def find_direction(
    model: Speaker | str,
    emotion: str,
    *,
    texts: Sequence[str] | None = None,
    flat_texts: Sequence[str] | None = None,
    voice: str | None = None,
    seed: int = 0,
    sampling: Sampling | None = None,
    recordings: Sounds | None = None,
    sets: int | None = None,
) -> Direction:
    """The direction at every layer, from the bundled sentences unless others are given. Cached.

    With `recordings`, it is instead the direction of delivery: from `sets` of their neutral clips to clips of
    the same words in this emotion.
    """
    if recordings is not None:
        if texts is not None or flat_texts is not None:
            raise InterpError("Both recordings and texts to speak were given; give one or the other.")
        return delivery_direction(as_speaker(model), emotion, recordings, sets or SETS, voice, seed)
    return find_contrast(as_speaker(model), emotion, texts, flat_texts, voice, seed, sampling).direction()


def find_contrast(
    speaker: Speaker,
    emotion: str,
    texts: Sequence[str] | None = None,
    flat_texts: Sequence[str] | None = None,
    voice: str | None = None,
    seed: int = 0,
    sampling: Sampling | None = None,
) -> Contrast:
    emotional = bundled(emotion) if texts is None else tidy(texts)
    flat = bundled("flat") if flat_texts is None else tidy(flat_texts)
    if set(emotional) == set(flat):
        raise InterpError("A direction leads away from flat speech; choose an emotion such as sad.")
    settings = _settings(speaker, voice, seed, sampling)
    readings = _read(speaker, [*emotional, *flat], settings)
    groups = [[readings[text] for text in group if text in readings] for group in (emotional, flat)]
    if not all(groups):
        raise InterpError(
            f"{speaker.name} made no speech for these sentences; check its weights and sampling."
        )
    meta = {"emotion": canonical(emotion), "fingerprint": speaker.fingerprint, **settings}
    meta |= {
        "texts": emotional,
        "flat_texts": flat,
        "silent_clips": len(emotional + flat) - sum(map(len, groups)),
    }
    return Contrast(groups[0], groups[1], meta)


def reference_clips(speaker: Speaker, voice: str, sampling: Sampling | None = None) -> list[Clip]:
    """The flat clips behind the bundled directions, which show the judge this voice at rest."""
    readings = _read(speaker, bundled("flat"), _settings(speaker, voice, 0, sampling)).values()
    clips = []
    with progress("Reference clips", len(readings)) as advance:
        for reading in readings:
            if not (path := reading.file.with_suffix(".wav")).exists():
                speaker.clip(reading.generation, reading.text, voice, 0).save(path)
            clips.append(replace(read_audio(path), text=reading.text, speaker=voice))
            advance(1)
    return clips


def _settings(speaker: Speaker, voice: str | None, seed: int, sampling: Sampling | None) -> dict[str, Any]:
    # States are averaged frame by frame, which needs the grammar to keep the frames in step.
    sampling = replace(sampling or speaker.sampling, grammar=True)
    voice = speaker.check_voice(voice)
    return speaker.meta | {"voice": voice, "source": "speech", "seed": seed, "sampling": asdict(sampling)}


def _read(speaker: Speaker, texts: list[str], settings: dict[str, Any]) -> dict[str, Reading]:
    """The sentences that gave any speech. Each is cached by itself, so a broken-off search goes on."""
    folder = cache_path("readings", digest([_CACHE_FORMAT, settings]))
    files = {text: folder / f"{digest(text)}.safetensors" for text in texts}
    missing = [text for text, file in files.items() if not file.exists()]
    speaker.check_texts(missing)
    sampling = Sampling(**settings["sampling"])
    requests = [
        speaker.request(text, settings["voice"], settings["seed"], None, sampling) for text in missing
    ]
    with progress("Finding the direction", len(missing)) as advance:
        for index, made in speaker.generate(requests, sampling, record=True):
            tensors = {"tokens": torch.tensor(made.tokens), "ended": torch.tensor(made.stop == "end")}
            if (
                made.states is not None
                and made.norms is not None
                and (speech := speaker.speech_frames(made)).any()
            ):
                tensors |= {"state": made.states[speech].mean(0), "norm": made.norms[speech].mean(0)}
            with atomic(files[missing[index]]) as scratch:
                scratch.write_bytes(save(tensors))
            advance(1)

    readings = {}
    for text, file in files.items():
        if "state" in (tensors := load(file.read_bytes())):
            made = Generation(tuple(tensors["tokens"].tolist()), "end" if tensors["ended"] else "length")
            readings[text] = Reading(text, made, tensors["state"], tensors["norm"], file)
    return readings
