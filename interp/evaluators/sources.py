"""Clips in memory or on disk, behind one table. Files are read a few at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, cast

import numpy as np
import pandas as pd

from interp.errors import InterpError
from interp.evaluators.windows import is_noise
from interp.manifest import Source, column, read_manifest
from interp.speech.audio import RATE, read_audio, resample, speech_spans
from interp.speech.clip import Clip

Sounds: TypeAlias = Clip | Sequence[Clip] | Source | pd.DataFrame

CHUNK_CLIPS, CHUNK_SECONDS = 64, 600


@dataclass(frozen=True)
class Chunk:
    """The clips at some positions of a table. One that can't be used has no audio, and a problem."""

    rows: list[int]
    clips: list[Clip]
    problems: list[str | None]


def clip_table(sounds: Sounds, split: str | None = None) -> pd.DataFrame:
    """A manifest's table, or the same for Clips, whose `file` column then holds the Clips themselves.

    `sounds` may be such a table already. `split` keeps the rows with that value in their `split` column.
    """
    if isinstance(sounds, Clip):
        sounds = [sounds]
    if isinstance(sounds, pd.DataFrame):
        table = sounds if "file" in sounds else sounds.assign(file=column(sounds, "path"))
    elif isinstance(sounds, list | tuple) and any(isinstance(item, Clip) for item in sounds):
        if not all(isinstance(item, Clip) for item in sounds):
            raise InterpError("Clips and paths were given together; give one kind or the other.")
        table = pd.DataFrame({name: [getattr(clip, name) for clip in sounds] for name in ("text", "speaker")})
        table = table.dropna(axis="columns", how="all").assign(file=list(sounds))
    else:
        table = read_manifest(cast(Source, sounds))
    if split is not None:
        splits = column(table, "split").astype(str)
        table = table[splits.str.lower() == split.lower()]
        if table.empty:
            raise InterpError(
                f"No clip has the split '{split}'; choose from {', '.join(splits.dropna().unique())}."
            )
    if table.empty:
        raise InterpError("No clips were given; name audio files, a folder or a manifest.")
    return table.reset_index(drop=True)


def chunks(table: pd.DataFrame) -> Iterator[Chunk]:
    """The table's clips in order, with their text and speaker, in pieces that bound the memory used."""
    chunk, seconds = Chunk([], [], []), 0.0
    for row, (file, *labels) in enumerate(
        table.reindex(columns=["file", "text", "speaker"]).to_numpy(object)
    ):
        clip, problem = _load(file, *(None if pd.isna(label) else str(label) for label in labels))
        chunk.rows.append(row)
        chunk.clips.append(clip)
        chunk.problems.append(problem)
        seconds += clip.seconds
        if len(chunk.rows) == CHUNK_CLIPS or seconds > CHUNK_SECONDS or row == len(table) - 1:
            yield chunk
            chunk, seconds = Chunk([], [], []), 0.0


def all_clips(table: pd.DataFrame) -> list[Clip]:
    return [clip for chunk in chunks(table) for clip in chunk.clips]


def _load(file: str | Clip, text: str | None, speaker: str | None) -> tuple[Clip, str | None]:
    try:
        clip = file if isinstance(file, Clip) else replace(read_audio(file), text=text, speaker=speaker)
    except (InterpError, OSError) as error:
        problem = f"unreadable: {error}"
    else:
        if not len(clip.audio):
            problem = "empty"
        elif clip.audio.ndim != 1 or not np.isfinite(clip.audio).all():
            problem = "unreadable: the audio is not one channel of finite numbers."
        elif not len(speech_spans(audio := resample(clip.audio, clip.rate, RATE), RATE)):
            problem = "silent"
        elif is_noise(audio):
            problem = "noise"
        else:
            return clip, None
    return Clip(np.zeros(0, np.float32), RATE, text, speaker), problem
