"""How well scores match labels, each measure with an interval over speakers."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from interp.evaluators.judge import DIMENSIONS
from interp.stats import group_bootstrap

Row = dict[str, Any]


def accuracy(p: np.ndarray, truth: np.ndarray) -> float:
    """Here and below, `p` is probabilities [clips, classes] and `truth` is each clip's class number."""
    return float(np.mean(p.argmax(axis=1) == truth))


def balanced_accuracy(p: np.ndarray, truth: np.ndarray) -> float:
    counts = np.bincount(truth)
    return float(np.mean(np.bincount(truth, p.argmax(axis=1) == truth)[counts > 0] / counts[counts > 0]))


def macro_auc(p: np.ndarray, truth: np.ndarray) -> float:
    """The mean of each class's AUC against the rest. By rank sums, which a bootstrap can afford."""
    classes, counts = np.unique(truth, return_counts=True)
    if len(classes) < 2:
        return np.nan
    own_ranks = np.bincount(truth, rankdata(p, axis=0)[np.arange(len(p)), truth])[classes]
    return float(np.mean((own_ranks - counts * (counts + 1) / 2) / (counts * (len(p) - counts))))


def calibration_error(p: np.ndarray, truth: np.ndarray) -> float:
    """The gap between the top class's probability and how often it is right, averaged over ten bins."""
    confidence = p.max(axis=1)
    bins = np.minimum(confidence * 10, 9).astype(int)
    return float(np.abs(np.bincount(bins, confidence - (p.argmax(axis=1) == truth))).sum() / len(p))


def spearman(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.corrcoef(rankdata(a), rankdata(b))[0, 1]) if np.ptp(a) and np.ptp(b) else np.nan


def mean(values: np.ndarray) -> float:
    return float(np.mean(values))


def measure(statistic: Callable[..., float], speakers: np.ndarray, *arrays: np.ndarray) -> Row:
    """`value`, `low`, `high` and `clips` for a statistic of the arrays' rows."""
    if np.isnan(statistic(*arrays)):
        return {"value": np.nan, "low": np.nan, "high": np.nan, "clips": len(speakers)}
    found = group_bootstrap(lambda rows: statistic(*(array[rows] for array in arrays)), speakers)
    return {**asdict(found), "clips": len(speakers)}


def label_measures(scores: pd.DataFrame, labels: pd.DataFrame, emotions: list[str]) -> Iterator[Row]:
    """Measures of the clips labelled with one of `emotions`, choosing among those alone, and of ratings."""
    speakers = labels["group"].to_numpy()
    if len(emotions) > 1 and (rows := _classified(scores, labels, emotions)).any():
        p = scores.loc[rows, emotions].to_numpy()
        truth = pd.Index(emotions).get_indexer(labels.loc[rows, "emotion"])
        for statistic in (accuracy, balanced_accuracy, macro_auc, calibration_error):
            found = measure(statistic, speakers[rows], p / p.sum(axis=1, keepdims=True), truth)
            yield {"measure": statistic.__name__, **found}
    for name in DIMENSIONS:
        if name in labels and (rows := (labels[name].notna() & scores[name].notna()).to_numpy()).sum() > 2:
            pair = (table.loc[rows, name].to_numpy(float) for table in (scores, labels))
            yield {"measure": f"{name}_spearman", **measure(spearman, speakers[rows], *pair)}


def confusion(scores: pd.DataFrame, labels: pd.DataFrame, emotions: list[str]) -> pd.DataFrame:
    """Counts of clips, with a row for each label and a column for each emotion heard."""
    rows = _classified(scores, labels, emotions)
    counts = pd.crosstab(labels.loc[rows, "emotion"], scores.loc[rows, emotions].idxmax(axis=1))
    return counts.reindex(index=emotions, columns=emotions, fill_value=0).rename_axis(
        index="label", columns=None
    )


def _classified(scores: pd.DataFrame, labels: pd.DataFrame, emotions: list[str]) -> np.ndarray:
    return (labels["emotion"].isin(emotions) & scores["head"].notna()).to_numpy()
