"""A run's clips for its page: compressed sound, the pitch's course, and the words that were lost."""

import base64
import io
import json
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jiwer
import numpy as np
import pandas as pd
import soundfile

from interp.errors import InterpError
from interp.formats import reading
from interp.progress import progress
from interp.runs import Run
from interp.speech.audio import read_audio
from interp.speech.prosody import pitch_track, semitones
from interp.speech.text import spoken_words

EMBEDDED_SECONDS = 7200  # about 40 MB of page; a longer run's page links to its WAV files instead
SENTENCES = "sentences.parquet"
_POINTS = 60
_MOST_STORIES = 60


def listening(folder: Path, clips: pd.DataFrame) -> dict[str, Any]:
    """`sounds`, each once, and `cells`, whose rows give the index of each condition's sound."""
    distinct = clips.drop_duplicates("path")
    embed, sounds = distinct.seconds.sum() <= EMBEDDED_SECONDS, []
    with progress("Report", len(distinct)) as advance:
        for clip in distinct.itertuples():
            preview = _preview(Run(folder), clip.path)
            source = f"data:audio/mpeg;base64,{preview['mp3']}" if embed else "./" + quote(clip.path)
            words = marked_words(clip.text, clip.transcript if clip.wer > 0 else clip.text)
            note = {"length": "cut off", "empty": "no speech"}.get(clip.stop, "")
            sounds.append(
                {
                    "source": source,
                    "pitch": preview["pitch"],
                    "words": words,
                    "note": note,
                    "seconds": clip.seconds,
                }
                | {"heard": clip.transcript, "wer": None if pd.isna(clip.wer) else clip.wer}
            )
            advance(1)

    clips = clips.assign(sound=pd.factorize(clips.path)[0])
    cells = []
    for emotion, own in clips.groupby("emotion", sort=False):
        undosed = own[own.layers == ""]
        for (layers, scales), dosed in own[own.layers != ""].groupby(["layers", "scales"], sort=False):
            columns = {
                condition: list(zip(group.sound, group.score.round(2), strict=True))
                for condition, group in pd.concat([undosed, dosed]).groupby("condition", sort=False)
            }
            takes = dosed[dosed.condition == "steered"]
            labels = [f"{take.voice}, seed {take.seed}" for take in takes.itertuples()]
            name = f"{emotion} at layer {layers}, scale {scales}"
            cells.append({"name": name, "labels": labels, "columns": list(columns.items())})
    return {"sounds": sounds, "cells": cells, "embedded": bool(embed)}


def story_players(folder: Path) -> list[dict[str, Any]]:
    """Held-out stories with their sound, each sentence's three intensities, and the read of each frame."""
    series = {"intensity": "wanted", "read_intensity": "read", "heard_intensity": "audio"}
    with reading(folder / SENTENCES, "a table", "run its command again"):
        sentences = pd.read_parquet(folder / SENTENCES)
    players = []
    for story, own in list(sentences[sentences.held_out].groupby("story"))[:_MOST_STORIES]:
        shown = own[["text", "start", "end", *series]].rename(columns=series)
        frames = own[["frame_time", "frame_read"]].dropna().explode(["frame_time", "frame_read"])
        players.append(
            {
                "name": story,
                "source": f"data:audio/mpeg;base64,{_preview(Run(folder), own.path.iloc[0])['mp3']}",
                "sentences": json.loads(shown.to_json(orient="records")),
                "running": frames.to_numpy(float).round(3).tolist(),
            }
        )
    return players


def marked_words(text: str, heard: str) -> list[tuple[str, bool]]:
    """Each written word, and whether the recogniser missed it."""
    written = text.split()
    said = [(place, word) for place, each in enumerate(written) for word in spoken_words(each)]
    lost: set[int] = set()
    if said:
        compared = jiwer.process_words(" ".join(word for _, word in said), " ".join(spoken_words(heard)))
        for chunk in compared.alignments[0]:
            if chunk.type != "equal":
                lost.update(place for place, _ in said[chunk.ref_start_idx : chunk.ref_end_idx])
    return [(word, place in lost) for place, word in enumerate(written)]


def _preview(run: Run, path: str) -> dict[str, Any]:
    if not (run.folder / path).resolve().is_relative_to(run.folder.resolve()) or ".." in Path(path).parts:
        raise InterpError(f"{run.folder} names a clip outside itself ({path}); run the sweep again.")
    if (preview := run.record(f"previews/{path}")) is None:
        clip, mp3 = read_audio(run.folder / path), io.BytesIO()
        soundfile.write(mp3, clip.audio, clip.rate, format="MP3", compression_level=0.85)
        times, hertz = pitch_track(clip.audio, clip.rate)
        step = len(times) // _POINTS + 1
        pitch = [None if np.isnan(value) else round(float(value), 1) for value in semitones(hertz[::step])]
        preview = {"mp3": base64.b64encode(mp3.getvalue()).decode(), "pitch": pitch}
        run.finish(f"previews/{path}", preview)
    return preview
