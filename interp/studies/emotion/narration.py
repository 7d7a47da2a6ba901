"""From narrated stories to their sentences: when each one sounds, what the judge hears, and its frames."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from interp.activations.store import Store
from interp.errors import InterpError
from interp.evaluators.judges import load_judge
from interp.files import digest
from interp.progress import progress
from interp.runs import Run
from interp.speech.align import word_spans
from interp.speech.audio import RATE, resample, speech_spans
from interp.speech.clip import Clip
from interp.speech.text import spoken_words
from interp.steering.finding import reference_clips
from interp.studies.capture import capture
from interp.studies.dosing.making import audio_path, read_clip
from interp.studies.dosing.plan import Take
from interp.studies.emotion.bench import Bench


def listen(bench: Bench, run: Run, sentences: pd.DataFrame, takes: Sequence[Take]) -> pd.DataFrame:
    """`sentences` with their `clip`, `path`, `start` and `end`, and the judge's scores as `heard_*`."""
    judge = load_judge(bench.judge, str(bench.speaker.device))
    reference = reference_clips(bench.speaker, bench.voice, bench.sampling) if judge.relative else None
    found = []
    with progress("Listening", len(takes)) as advance:
        for take, (_, own) in zip(takes, sentences.groupby("story", sort=False), strict=True):
            unit = f"sentences/{digest([judge.identity, list(own.text)])}/{take.name}"
            if run.record(unit) is None:
                clip = read_clip(run, take)
                edges, aligned = sentence_edges(clip, list(own.text))
                cuts = np.split(clip.audio, (edges[1:-1] * clip.rate).astype(int))
                scores = judge.score([replace(clip, audio=cut) for cut in cuts], reference)
                table = scores[list(judge.outputs)].add_prefix("heard_")
                run.finish(
                    unit, table.assign(start=edges[:-1], end=edges[1:], aligned=aligned).to_dict("list")
                )
            facts = {"clip": take.sentence, "path": audio_path(take)}
            found.append(pd.DataFrame(run.record(unit), own.index).assign(**facts))
            advance(1)
    return sentences.join(pd.concat(found))


def sentence_edges(clip: Clip, sentences: Sequence[str]) -> tuple[np.ndarray, bool]:
    """Boundaries in seconds, in the middle of the pauses, and whether they come from alignment.

    Speech that doesn't fit its text is shared out by the sentences' lengths, so that it still counts.
    """
    words = [spoken_words(sentence) for sentence in sentences]
    firsts = np.cumsum([len(own) for own in words])[:-1]
    try:
        spans = word_spans(clip.audio, clip.rate, [word for own in words for word in own])
    except InterpError:
        spoken = speech_spans(resample(clip.audio, clip.rate, RATE), RATE)
        start, end = (spoken[0, 0], spoken[-1, 1]) if len(spoken) else (0, 0)
        lengths = np.cumsum([len(sentence) for sentence in sentences])
        return np.r_[0, start + (end - start) * lengths[:-1] / lengths[-1], clip.seconds], False
    return np.r_[0, (spans[firsts - 1, 1] + spans[firsts, 0]) / 2, clip.seconds], True


def frames_of(
    bench: Bench, run: Run, sentences: pd.DataFrame, takes: Sequence[Take]
) -> tuple[Store, pd.DataFrame]:
    """The narrations' states, and their speech frames by row of the store, with `time` and `sentence`."""
    clips = [bench.spoken(run, take) for take in takes]
    layers = bench.read_layers
    store = capture(
        bench.speaker, clips, run.folder / f"states-{digest([layers, len(clips)])[:6]}", layers=layers
    )
    frames = store.frames[store.frames.speech]
    frames = frames[["clip"]].assign(time=(frames.start + frames.end) / 2, sentence=0)
    for number, own in sentences.groupby("clip"):
        inside = frames["clip"] == number
        places = np.searchsorted(own.end.to_numpy()[:-1], frames.time[inside])
        frames.loc[inside, "sentence"] = own.index[places]
    return store, frames
