"""Which neutral clips stand for a speaker's own voice."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from interp.errors import InterpError


class Voices:
    """The speakers of a reference's clips. Where either side names none, there must be only one voice."""

    def __init__(self, speakers: Sequence[str | None]) -> None:
        self._members: dict[str | None, list[int]] = defaultdict(list)
        for n, speaker in enumerate(speakers):
            self._members[speaker].append(n)

    def members(self, speaker: str | None) -> list[int]:
        """The positions of this speaker's reference clips; none if the reference lacks the speaker."""
        if len(self._members) == 1 and (speaker is None or None in self._members):
            return next(iter(self._members.values()))
        if speaker is None and None not in self._members:
            raise InterpError(
                "The reference has several speakers, but a clip names none; "
                "give the clips in a manifest with a 'speaker' column, or a reference of one voice."
            )
        return self._members.get(speaker, [])


def mean_voice(features: Iterable[np.ndarray]) -> np.ndarray | None:
    """The mean of the rows that are not from silence, or None."""
    rows = [row for row in features if not np.isnan(row[0])]
    return np.mean(rows, axis=0) if rows else None


def other_neutral_clips(table: pd.DataFrame) -> list[np.ndarray]:
    """For each row of a labelled manifest, the positions of its speaker's other neutral clips.

    Where the manifest has `text` or `sentence`, those of other sentences are taken, if there are any.
    """
    found = [np.zeros(0, dtype=int)] * len(table)
    if "speaker" not in table:
        return found
    labels = table.reindex(columns=["emotion", "text", "sentence"])
    sentences = pd.factorize(labels["text"].astype(object).fillna(labels["sentence"]))[0]
    is_neutral = (labels["emotion"] == "neutral").to_numpy()
    for rows in table.groupby("speaker").indices.values():
        neutral = rows[is_neutral[rows]]
        for n in rows:
            others = neutral[sentences[neutral] != sentences[n]]
            found[n] = others if len(others) else neutral[neutral != n]
    return found
