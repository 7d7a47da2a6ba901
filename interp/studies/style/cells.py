"""The grid: for each arm and each labelling of a speaker, how well the text tells the cluster."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from interp.activations.rows import Rows
from interp.probes.clusters import coherence, nearest_rows
from interp.probes.splits import sums_by
from interp.probes.suite import CLASSIFIERS, TOP, constant_guesses, mark
from interp.stats import jackknife
from interp.studies.style.arms import Arm
from interp.studies.style.labelling import Labelling
from interp.studies.style.utterances import Utterances

VERSION = 1  # of the arms and classifiers, which is part of the cache's key
GEOMETRY = ("silhouette", "silhouette_shuffled", "separation")
_NEAREST = 100


def score_arm(
    own: Utterances, arm: Arm, labellings: Sequence[Labelling], select: str
) -> Iterator[dict[str, Any]]:
    """A row for each labelling. Each cell's guesses are cached as soon as they are made."""
    texts, holdout = list(own.table["input"]), own.holdout

    @cache
    def guesser() -> Callable[[np.ndarray], np.ndarray]:
        return holdout.guesser(arm.features(texts))

    def fit(cells: list[Labelling]) -> dict[str, np.ndarray]:
        (cell,), geometry = cells, (np.nan,) * len(GEOMETRY)
        if arm.embedded:
            near = nearest_rows(cell.labels, cell.distances, _NEAREST)
            geometry = coherence(arm.vectors([texts[n] for n in near]), cell.labels[near], holdout.seed)
        return {"guesses": guesser()(cell.labels)[None], "geometry": np.array([geometry])}

    rows = Rows("cells", [VERSION, own.key, arm.key, texts])
    for cell in labellings:
        rows.fill({cell.key: cell}, fit, "Fitting")
        guesses, geometry = (rows.read([cell.key], name)[0] for name in ("guesses", "geometry"))
        yield {
            **cell.place,
            "arm": arm.name,
            "text_model": arm.text_model,
            **_scores(own, guesses, cell.labels, select),
            **dict(zip(GEOMETRY, geometry, strict=True)),
            "collapsed": cell.about["collapsed"],
        }


def _scores(own: Utterances, guesses: np.ndarray, labels: np.ndarray, select: str) -> dict[str, Any]:
    """The floor names the three largest clusters of the training rows, and is scored as a classifier is."""
    test = own.holdout.test
    marks, best = own.holdout.marks(guesses, labels, select)
    floor = mark(constant_guesses(labels[~test], test.sum()), labels[test])
    gains = np.c_[marks.hits[best].astype(int) - floor.hits[0], np.ones(test.sum())]
    totals = sums_by(pd.factorize(own.table["group"][test])[0], gains)
    lift = jackknife(lambda sums: sums[..., 0] / sums[..., 1], totals)
    return {
        "classifier": CLASSIFIERS[best],
        "top3": marks.hits[best].mean(),
        "floor": floor.hits.mean(),
        "floor_train": np.sort(np.bincount(labels[~test]))[-TOP:].sum() / (~test).sum(),
        "lift": lift.value,
        "lift_low": lift.low,
        "lift_high": lift.high,
        "f1": marks.f1[best],
        "f1_floor": floor.f1[0],
        "tested": int(test.sum()),
        **{f"top3_{name}": hits.mean() for name, hits in zip(CLASSIFIERS, marks.hits, strict=True)},
        **{f"f1_{name}": f1 for name, f1 in zip(CLASSIFIERS, marks.f1, strict=True)},
    }
