"""From transcripts to word errors, and their paired differences."""

from collections.abc import Mapping
from typing import Any

import jiwer
import numpy as np
import pandas as pd

from interp.stats import Contrast, hierarchical_bootstrap, holm
from interp.studies.fusion.auxiliary import INPUTS
from interp.studies.fusion.recognition import CONDITIONS, Corpus

DRAWS = 100_000
AGAINST = {"null": "baseline", "learned": "null"}

Records = Mapping[tuple[str, int], dict[str, Any]]  # by condition and seed


def word_errors(corpus: Corpus, records: Records) -> pd.DataFrame:
    """A row for each test clip, condition, input and seed."""
    test = corpus.clips.iloc[corpus.rows("test")]
    test = test[["path", "speaker"]].assign(text=test["words"], words=test["words"].str.count(" ") + 1)
    parts = [
        test.assign(
            condition=condition,
            input=kind,
            seed=seed,
            transcript=heard,
            errors=list(map(_errors, test["text"], heard)),
        )
        for (condition, seed), record in records.items()
        for kind, heard in record["heard"].items()
    ]
    return pd.concat(parts, ignore_index=True)


def _errors(text: str, transcript: str) -> int:
    found = jiwer.process_words(text, transcript)
    return found.substitutions + found.deletions + found.insertions


def compare(errors: pd.DataFrame, records: Records, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """For one corpus: a row for each condition, and a row for each input that Learned was given."""
    counts = {
        key: np.array([run["errors"] for _, run in part.groupby("seed")])
        for key, part in errors.groupby(["condition", "input"])
    }
    clips = errors.iloc[: counts["learned", "true"].shape[1]]
    groups = clips["speaker"].astype(str) if clips["speaker"].nunique() > 1 else np.arange(len(clips))

    def rate(table: np.ndarray) -> Contrast:
        return hierarchical_bootstrap(table, clips["words"], groups, draws=DRAWS, seed=seed)

    def difference(table: np.ndarray) -> dict[str, float]:
        found = vars(rate(table))
        bounds = {f"difference_{name}": found[name] for name in ("low", "high", "plain_low", "plain_high")}
        return {"difference": found["value"], **bounds, "p": found["p"]}

    own = {name: counts[name, "true" if name == "learned" else "zeroed"] for name in CONDITIONS}
    rows = []
    for name, table in own.items():
        wer = rate(table)
        rows.append({"condition": name, "trainable": records[name, seed]["trainable"], "wer": wer.value})
        rows[-1] |= {"wer_low": np.maximum(wer.low, 0), "wer_high": wer.high}
        if name in AGAINST:
            rows[-1] |= {"against": AGAINST[name], **difference(table - own[AGAINST[name]])}
    inputs = [
        {"input": kind, "wer": counts["learned", kind].mean(axis=0).sum() / clips["words"].sum()}
        | (difference(counts["learned", kind] - own["learned"]) if kind != "true" else {})
        for kind in INPUTS
    ]
    return pd.DataFrame(rows), pd.DataFrame(inputs)


def corrected(rows: pd.DataFrame) -> pd.DataFrame:
    """Add Holm's correction over the corpora, apart for each comparison."""
    return rows.assign(p_holm=rows.groupby("condition")["p"].transform(holm))
