"""From long recordings to a manifest of transcribed utterances."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import soundfile

from interp.errors import InterpError
from interp.evaluators.sources import Sounds
from interp.evaluators.words import Recogniser, Word, load_recogniser
from interp.files import atomic, digest
from interp.models.denoiser import Denoiser
from interp.progress import progress
from interp.runs import check_free, open_run
from interp.speech.audio import RATE, read_audio, resample
from interp.speech.clip import Clip
from interp.studies.capture import recordings
from interp.studies.style.utterances import distinct

KIND, MANIFEST = "style-preparation", "clips.jsonl"
GAP, SHORTEST, LONGEST = 1.0, 1.0, 20.0  # seconds
DENSITY = 1.0  # words a second; the paper's 5 is faster than almost all speech


def prepare_style(
    source: Sounds,
    out: str | Path | None = None,
    *,
    denoiser: str | Path | None = None,
    min_density: float = DENSITY,
    whisper: str | None = None,
    language: str = "en",
    device: str | None = None,
) -> pd.DataFrame:
    """Transcribe and cut recordings, and return a row for each. `attrs["manifest"]` lists the utterances.

    Each takes its recording's labels. A recording with no `session` is one of its own. The same call resumes.
    """
    if not 0 <= min_density < np.inf:
        raise InterpError("The density is in words a second; give 0 or more.")
    table = distinct(recordings(source))
    table["session"] = table.get("session", table["path"]).astype("str").fillna(table["path"])
    if out is not None:
        check_free(Path(out).expanduser())
    cleaner = None if denoiser is None else Denoiser(denoiser)
    recogniser = load_recogniser(whisper, device, language)
    labels = table.drop(columns=["file", "key", "text", "recording", "start", "end"], errors="ignore")
    settings = {
        "model": recogniser.name,
        "revision": recogniser.revision,
        "language": language,
        "denoiser": cleaner and [cleaner.name, cleaner.revision],
        "min_density": min_density,
        "recordings": digest([list(table["key"]), labels.to_json()]),
    }
    with open_run(out or Path("runs", f"utterances-{digest(settings)[:8]}"), KIND, settings) as run:
        rows, utterances = [], []
        with progress("Preparing", len(table)) as advance:
            for file, key, own in zip(table["file"], table["key"], labels.to_dict("records"), strict=True):
                if (found := run.record(key)) is None:
                    run.finish(key, found := _cut(file, run.folder, key, recogniser, cleaner, min_density))
                if found["problem"]:
                    warnings.warn(f"Left out a recording: {found['problem']}", stacklevel=2)
                utterances += [own | {"recording": own["path"]} | each for each in found["utterances"]]
                rows.append({"recording": own["path"], **found, "utterances": len(found["utterances"])})
                advance(1)
        if not utterances:
            raise InterpError(
                f"No stretch of speech lasts {SHORTEST:g} s with {min_density:g} words a second; "
                "check the recordings and the language, or lower the density."
            )
        if not (run.folder / MANIFEST).exists():  # the user may have mended its transcripts since
            with atomic(run.folder / MANIFEST) as scratch:
                pd.DataFrame(utterances).to_json(scratch, orient="records", lines=True, force_ascii=False)
    result = pd.DataFrame(rows)
    result.attrs = settings | {"manifest": str(run.folder / MANIFEST), "out": str(run.folder)}
    return result


def merge_segments(segments: Sequence[Sequence[Word]]) -> list[list[Word]]:
    """Utterances of at most 20 s, which join the transcriber's segments across gaps of up to 1 s."""
    merged: list[list[Word]] = []
    for words in (piece for segment in segments for piece in _pieces(list(segment))):
        if merged and words[0].start - merged[-1][-1].end <= GAP and _seconds(merged[-1] + words) <= LONGEST:
            merged[-1] += words
        else:
            merged.append(words)
    return merged


def _pieces(words: list[Word]) -> Iterator[list[Word]]:
    """A segment that is too long, or holds a long pause, is cut at its longest gap."""
    gaps = [after.start - before.end for before, after in pairwise(words)]
    if not gaps or (max(gaps) <= GAP and _seconds(words) <= LONGEST):
        yield words
        return
    cut = 1 + max(range(len(gaps)), key=lambda n: (round(gaps[n], 2), -abs(2 * n + 1 - len(gaps))))
    yield from _pieces(words[:cut])
    yield from _pieces(words[cut:])


def _seconds(words: Sequence[Word]) -> float:
    return words[-1].end - words[0].start


def _cut(
    file: str | Clip, folder: Path, key: str, recogniser: Recogniser, cleaner: Denoiser | None, density: float
) -> dict[str, Any]:
    """Write one recording's utterances, and count those that were left out."""
    found: dict[str, Any] = {"utterances": [], "wrong_length": 0, "too_sparse": 0, "problem": None}
    try:
        clip = file if isinstance(file, Clip) else read_audio(file)
    except InterpError as error:
        return found | {"problem": str(error)}
    if clip.seconds < SHORTEST:
        return found
    audio = resample(clip.audio, clip.rate, RATE)
    audio = cleaner(audio) if cleaner else audio
    for number, words in enumerate(merge_segments(recogniser.timed_words(audio))):
        start, end = words[0].start, min(words[-1].end, clip.seconds)
        if not SHORTEST <= end - start <= LONGEST:
            found["wrong_length"] += 1
        elif len(words) < density * (end - start):
            found["too_sparse"] += 1
        else:
            path, text = f"audio/{key}-{number:05d}.flac", "".join(word.text for word in words).strip()
            with atomic(folder / path) as scratch:
                soundfile.write(scratch, audio[round(start * RATE) : round(end * RATE)].clip(-1, 1), RATE)
            found["utterances"].append({"path": path, "text": text, "start": start, "end": end})
    return found
