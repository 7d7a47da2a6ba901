"""Every score of a clip in one table: emotion, intensity, valence, word error and prosody."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from interp.errors import InterpError
from interp.evaluators.judge import Judge
from interp.evaluators.judges import BUNDLED, load_judge
from interp.evaluators.sources import Chunk, Sounds, chunks, clip_table
from interp.evaluators.voices import Voices
from interp.evaluators.windows import TIMELINE_HOP, TIMELINE_WINDOW
from interp.progress import progress
from interp.speech.clip import Clip
from interp.speech.prosody import prosody

JudgeName = str | Path | Judge


def score(
    clips: Sounds,
    *,
    judge: JudgeName | Sequence[JudgeName] | None = None,
    reference: Sounds | None = None,
    timeline: bool = False,
    words: bool = True,
    whisper: str | None = None,
    language: str = "en",
    similarity: bool = False,
    device: str | None = None,
) -> pd.DataFrame:
    """Score Clips, audio files, a folder or a manifest: one row a clip, or a clip and judge if several.

    `reference` holds neutral clips of the same voices, matched on `speaker`; `head` says whether a clip was
    heard against it. Clips with text get `wer` and `transcript` unless `words` is off. `similarity` adds the
    likeness to the reference's voice. A clip that can't be scored keeps its row, with a `problem`.

    With `timeline`, there is instead a row for each second-long window, with its `clip` number and `time`.
    """
    table = clip_table(clips)
    neutral = None if reference is None else reference_clips(reference, table)
    if similarity and (neutral is None or timeline):
        raise InterpError(
            "Speaker similarity compares whole clips with a voice; give a reference and no timeline."
        )
    names = [judge] if isinstance(judge, str | Path | Judge) else judge or [BUNDLED]
    judges = [name if isinstance(name, Judge) else load_judge(name, device) for name in names]
    meta: dict[str, object] = {
        "judge": ", ".join(one.name for one in judges),
        "judge_identity": ", ".join(one.identity for one in judges),
        "emotions": list(dict.fromkeys(emotion for one in judges for emotion in one.emotions)),
        "reference_clips": len(neutral or ()),
    }
    recogniser = voices = None
    if timeline:
        meta |= {"window": TIMELINE_WINDOW, "hop": TIMELINE_HOP}
    elif words and "text" in table and table["text"].notna().any():
        from interp.evaluators.words import load_recogniser

        recogniser = load_recogniser(whisper, device, language)
        meta |= {"recogniser": recogniser.name, "recogniser_revision": recogniser.revision}
    if similarity:
        from interp.evaluators.similarity import load_similarity

        voices = load_similarity(None, device)
        meta["similarity_model"] = voices.name

    parts = []
    with progress("Scoring", len(table)) as advance:
        for chunk in chunks(table):
            shared = pd.DataFrame(index=range(len(chunk.rows)))
            if recogniser:
                with_text = [n for n, clip in enumerate(chunk.clips) if clip.text and not _unread(chunk, n)]
                heard = recogniser.word_errors([chunk.clips[n] for n in with_text])
                shared = shared.join(heard.set_axis(with_text)[["wer", "transcript"]])
            if not timeline:
                shared = shared.join(pd.DataFrame(map(prosody, chunk.clips)))
            if voices and neutral:
                shared["similarity"] = voices.similarity(chunk.clips, neutral)
            shared["problem"] = pd.array(chunk.problems, dtype="str")
            for one in judges:
                scores = (one.timeline if timeline else one.score)(chunk.clips, neutral)
                within = scores["clip"] if timeline else scores.index
                scores = scores.join(shared.loc[within].set_axis(scores.index))
                parts.append(scores.assign(clip=np.array(chunk.rows)[within], judge=one.name))
            advance(len(chunk.rows))
    result = _arranged(pd.concat(parts, ignore_index=True), table, judges, timeline)
    result.attrs = meta | {"head": " and ".join(sorted(result["head"].dropna().unique()))}
    return result


def _unread(chunk: Chunk, n: int) -> bool:
    """A silent clip lost all its words, but nothing is known of a file that could not be read."""
    return (chunk.problems[n] or "").startswith("unreadable")


def _arranged(
    rows: pd.DataFrame, table: pd.DataFrame, judges: Sequence[Judge], timeline: bool
) -> pd.DataFrame:
    """Rows in the clips' order, each led by what names it."""
    rows = rows.sort_values("clip", kind="stable", ignore_index=True)
    rows = rows.join(table.filter(["path", "speaker", "text"]), on="clip")
    first = ["clip"] * timeline + ["path", "speaker", "text"] + ["judge"] * (len(judges) > 1) + ["time"]
    first += [emotion for judge in judges for emotion in judge.emotions]
    first = [name for name in dict.fromkeys(first) if name in rows]
    last = ["head", "problem"]
    return rows[[*first, *rows.columns.drop([*first, *last, "clip", "judge"]), *last]]


def reference_clips(reference: Sounds, scored: pd.DataFrame) -> list[Clip]:
    """The usable clips of a reference, for the speakers in `scored`. Of labelled ones, only the neutral."""
    table = clip_table(reference)
    if "emotion" in table:
        table = table[table["emotion"].fillna("neutral") == "neutral"]
        if table.empty:
            raise InterpError("The reference has no neutral clips; give some of each voice that is scored.")
    known, wanted = _speakers(table), list(dict.fromkeys(_speakers(scored)))
    if not any(known) and len(wanted) > 1:
        raise InterpError(
            "The clips have several speakers, but the reference names none; "
            "give it as a manifest with a 'speaker' column."
        )
    voices = Voices(known)
    members = {speaker: voices.members(speaker) for speaker in wanted}
    table = table.iloc[sorted(set().union(*members.values()))]
    clips = []
    for chunk in chunks(table):
        for row, clip, problem in zip(chunk.rows, chunk.clips, chunk.problems, strict=True):
            if problem:
                name = table["path"].iloc[row] if "path" in table else f"number {row}"
                warnings.warn(f"The reference clip {name} is left out ({problem})", stacklevel=3)
            else:
                clips.append(clip)
    if not clips:
        raise InterpError(
            "The reference has no usable clip of these speakers; check its 'speaker' column and files."
        )
    if absent := [str(speaker) for speaker, own in members.items() if not own]:
        warnings.warn(f"No reference for {', '.join(absent[:10])}: the plain head scores them.", stacklevel=3)
    return clips


def _speakers(table: pd.DataFrame) -> list[str | None]:
    return [None if pd.isna(name) else str(name) for name in table.reindex(columns=["speaker"])["speaker"]]
