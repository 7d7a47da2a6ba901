"""What each cluster sounds like: its median prosody, its telling words, and its most typical clips."""

import io
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import soundfile

from interp.activations.rows import Rows
from interp.evaluators.sources import all_clips
from interp.files import digest
from interp.probes.clusters import nearest_rows
from interp.progress import progress
from interp.speech.audio import RATE, resample
from interp.speech.prosody import PROSODY, prosody
from interp.studies.style.arms import word_class
from interp.studies.style.labelling import Labelling
from interp.studies.style.utterances import Utterances

VERSION = 1  # of the prosody's measures, which is part of the cache's key
_MEASURED, _PLAYED, _WORDS = 20, 2, 5  # a cluster
_SECONDS, _MOST_PLAYED = 8, 1500  # a page of about 40 MB at most

Labelled = Sequence[tuple[Utterances, Labelling]]


def profile_clusters(labelled: Labelled) -> pd.DataFrame:
    """A row a cluster. Its prosody is the median over up to 20 of its clips, drawn at random."""
    tables = []
    for own, cell in labelled:
        table = own.table.assign(cluster=cell.labels)
        drawn = table.sample(frac=1, random_state=own.holdout.seed).groupby("cluster").head(_MEASURED)
        medians = _prosody(drawn).groupby(drawn["cluster"].to_numpy()).median()
        groups = table.groupby("cluster")["group"]
        found = pd.DataFrame({"clips": groups.size()}).join(medians)
        found["largest_session"] = groups.agg(lambda names: names.value_counts(normalize=True).iloc[0])
        found["words"] = _telling_words(table)
        tables.append(found.reset_index().assign(**cell.place))
    return pd.concat(tables, ignore_index=True)


def typical_clips(labelled: Labelled) -> pd.DataFrame:
    """The clips nearest each centre, with the start of each as MP3. Past 1,500, the second ones go first."""
    tables = []
    for own, cell in labelled:
        near = nearest_rows(cell.labels, cell.distances, _PLAYED)
        table = own.table[["text", "file"]].assign(cluster=cell.labels, distance=cell.distances).iloc[near]
        table["rank"] = table.groupby("cluster")["distance"].rank(method="first")
        tables.append(table.assign(**cell.place))
    table = pd.concat(tables, ignore_index=True).sort_values("rank", kind="stable")[:_MOST_PLAYED]
    sounds = []
    with progress("Clips for the page", len(table)) as advance:
        for row in range(len(table)):
            (clip,), mp3 = all_clips(table[row : row + 1]), io.BytesIO()
            audio = resample(clip.audio[: _SECONDS * clip.rate], clip.rate, RATE)
            if len(audio):
                soundfile.write(mp3, audio, RATE, format="MP3", compression_level=0.85)
            sounds.append(mp3.getvalue())
            advance(1)
    return table.assign(mp3=sounds)[["speaker", "model", "cluster", "text", "mp3"]]


def _prosody(table: pd.DataFrame) -> pd.DataFrame:
    def measure(items: list[Any]) -> dict[str, np.ndarray]:
        clips = all_clips(pd.DataFrame(items, columns=["file", "text"]))
        return {"prosody": np.array([[*prosody(clip).values(), clip.seconds] for clip in clips])}

    keys = [digest(pair) for pair in zip(table["key"], table["text"], strict=True)]
    rows = Rows("prosody", VERSION)
    items = dict(zip(keys, zip(table["file"], table["text"], strict=True), strict=True))
    rows.fill(items, measure, "Measuring the clusters' prosody")
    return pd.DataFrame(rows.read(keys, "prosody"), columns=[*PROSODY, "seconds"])


def _telling_words(table: pd.DataFrame) -> pd.Series:
    """The words and marks that most exceed their expected count, among those in three or more clips."""
    tokens = table["text"].map(lambda text: {*word_class(text, True), *word_class(text, False)})
    everywhere = Counter(token for each in tokens for token in each)

    def telling(own: pd.Series) -> str:
        counts, share = Counter(token for each in own for token in each), len(own) / len(table)
        excess = {t: (n - everywhere[t] * share) / (everywhere[t] * share) ** 0.5 for t, n in counts.items()}
        ranked = sorted(
            (t for t in counts if counts[t] >= 3 and excess[t] > 3), key=lambda t: (-excess[t], t)
        )
        return " ".join(ranked[:_WORDS])

    return tokens.groupby(table["cluster"]).agg(telling)
