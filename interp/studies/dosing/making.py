"""Making a plan's clips, and reading them back."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from interp.models.decode import Generation, Request
from interp.models.sampling import Sampling
from interp.models.speaker import Speaker
from interp.progress import progress
from interp.runs import Run
from interp.speech.audio import read_audio
from interp.speech.clip import Clip
from interp.studies.dosing.plan import Take
from interp.workers import spread

_Job = tuple[str, str, str, int, Request]  # name, text, voice, seed
_SCORING_COST = {"cpu": 0.2, "cuda": 0.02}  # seconds for a second of speech, roughly


def audio_path(take: Take) -> str:
    return f"audio/{take.name}.wav"


def unmade(run: Run, takes: Sequence[Take]) -> list[Take]:
    def made(take: Take) -> bool:
        return run.record(f"clips/{take.name}") is not None and (run.folder / audio_path(take)).exists()

    return [take for take in takes if not made(take)]


def make_clips(
    run: Run,
    speaker: Speaker,
    takes: Sequence[Take],
    sampling: Sampling,
    batch_size: int | None,
    ray: str | bool | None,
) -> None:
    """Make the clips that the run lacks. Each is stored as it finishes."""
    waiting = {take.name: take for take in unmade(run, takes)}
    jobs = [
        (
            name,
            take.text,
            take.voice,
            take.seed,
            speaker.request(take.text, take.voice, take.seed, take.push(), sampling),
        )
        for name, take in waiting.items()
    ]
    with progress("Speaking", len(jobs)) as advance:
        for name, clip in spread(
            partial(_speak, sampling=sampling, batch_size=batch_size), speaker, jobs, ray
        ):
            clip.save(run.folder / audio_path(waiting[name]))
            facts = {"stop": clip.stop, "invalid_frames": clip.invalid_frames, "seconds": clip.seconds}
            run.finish(f"clips/{name}", facts | {"tokens": clip.tokens})
            advance(1)


def _speak(
    speaker: Speaker, jobs: Sequence[_Job], sampling: Sampling, batch_size: int | None
) -> Iterator[tuple[str, Clip]]:
    for index, generation in speaker.generate([job[-1] for job in jobs], sampling, batch_size=batch_size):
        name, text, voice, seed, _ = jobs[index]
        yield name, speaker.clip(generation, text, voice, seed)


def read_clip(run: Run, take: Take) -> Clip:
    """Scores are always taken from the file, so a resumed run hears what an unbroken one does."""
    return replace(read_audio(run.folder / audio_path(take)), text=take.text, speaker=take.voice)


def estimate(folder: Path, speaker: Speaker, takes: Sequence[Take], sampling: Sampling) -> dict[str, float]:
    """The size of the work that is left. The time comes from timing a few frames and one clip's sound."""
    left = unmade(Run(folder), takes)
    frames = sum(speaker.expected_frames(take.text) for take in left)
    audio = frames / speaker.frames_per_second
    trial = [replace(speaker.request(takes[0].text, takes[0].voice, 0), cap=3)] * 16
    middle = np.tile(np.array(speaker.layout.bands) // 2, (round(speaker.frames_per_second), 1))

    def rehearse() -> float:
        start = time.perf_counter()
        made = sum(len(generation.tokens) + 1 for _, generation in speaker.generate(trial, sampling))
        spoken = time.perf_counter()
        sound = speaker.clip(Generation(speaker.layout.tokens(middle), "end"), "", takes[0].voice, 0)
        rendering = (time.perf_counter() - spoken) / sound.seconds
        return (spoken - start) / made * frames * speaker.layout.size + rendering * audio

    seconds = min(rehearse(), rehearse()) + _SCORING_COST[speaker.device.type] * audio if left else 0.0
    return {
        "clips": len(takes),
        "to_make": len(left),
        "megabytes": 2e-6 * speaker.rate * audio,
        "minutes": seconds / 60,
    }
