"""Time the style study's grid for one large speaker, beside a plain scikit-learn loop over the same cells.

The texts, their embeddings and the pooled states are synthetic, with a planted link. Each side runs in its
own process on one thread: it clusters the states, and then fits the six classifiers for each arm on the same
10,000 rows. The loop has float32 features and sparse bags of words, which are its fastest forms.
"""

import argparse
import json
import os
import resource
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from time import process_time
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import top_k_accuracy_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler, normalize

from interp.activations.pooled import Pooled
from interp.activations.rows import Rows
from interp.files import digest
from interp.probes.suite import CLASSIFIERS, ITERATIONS, Suite
from interp.studies.style.arms import FUNCTION_WORDS, Arm
from interp.studies.style.cells import score_arm
from interp.studies.style.labelling import label_styles
from interp.studies.style.utterances import Utterances, split_speakers

STYLES, WORDS, STATE_WIDTH = 30, 5000, 1024
Steps = Iterator[tuple[str, list[float]]]


def corpus(options: argparse.Namespace) -> tuple[Utterances, np.ndarray, list[Arm]]:
    """The speaker, its states, and the arms. Words follow Zipf's law, and each style has ten cues."""
    random, count = np.random.default_rng(0), options.utterances
    styles, usual = random.integers(STYLES, size=count), 1 / np.arange(1, WORDS + 1)
    said = random.choice(WORDS, (count, 50), p=usual / usual.sum())
    said[:, 0] = random.integers(100, 2000, (STYLES, 10))[styles, random.integers(10, size=count)]
    said = [row[: random.integers(20, 50)] for row in said]
    names = np.array([*sorted(FUNCTION_WORDS), *(f"word{n}" for n in range(WORDS))])
    keys = [f"{n:06d}" for n in range(count)]
    table = pd.DataFrame({"path": keys, "key": keys, "text": [" ".join(names[row]) for row in said]})
    (own,) = split_speakers(table.assign(speaker="a", session=np.arange(count) // 50), 0, 0)

    width = options.text_width
    mixing = random.normal(size=(width, width)) / np.arange(1, width + 1)[:, None] ** 0.7
    vectors = random.normal(size=(WORDS, width)) @ mixing * np.log1p(np.arange(WORDS))[:, None]
    embedded, items = Rows("texts", 0), dict(zip(map(digest, table["text"]), said, strict=True))
    embedded.fill(items, lambda rows: {"embedding": np.float32([vectors[r].mean(0) for r in rows])}, "", 256)
    states = random.normal(size=(STYLES, STATE_WIDTH)).astype(np.float32)[styles]
    states += 2 * random.standard_normal(states.shape, np.float32)
    own.table["seconds"] = [len(row) / 2.7 for row in said]
    return own, states, [Arm(name, None, embedded if name == "embedding" else None) for name in options.arms]


def ours(own: Utterances, states: np.ndarray, arms: list[Arm]) -> Steps:
    """This side also reads and writes its cache, and measures the clusters' geometry."""
    pooled, seconds = (
        Pooled(SimpleNamespace(name="synthetic", layers=1, meta=0)),
        own.table["seconds"].to_numpy(),
    )
    items = {key: row for row, key in enumerate(own.table["key"])}
    pooled.rows.fill(items, lambda rows: {"1": states[rows], "seconds": seconds[rows]}, "")
    Suite(states[:9, :9], states[:9, :9]).guesses(np.arange(9) % 3)  # compiles the forests, once an install
    yield "start", []
    cell = label_styles(own, pooled, 7, STYLES, erase=True)
    yield "clustering", []
    for arm in arms:
        (row,) = score_arm(own, arm, [cell], "validation")
        yield arm.name, [row[f"top3_{name}"] for name in CLASSIFIERS]


def plain(own: Utterances, states: np.ndarray, arms: list[Arm]) -> Steps:
    test, lengths = own.holdout.test, np.log(own.table[["seconds"]].to_numpy())
    yield "start", []
    points = normalize(states.astype(float))
    spline = make_pipeline(SplineTransformer(6, knots="quantile"), LinearRegression())
    points -= spline.fit(lengths[~test], points[~test]).predict(lengths)
    labels = KMeans(STYLES, n_init=10, random_state=0).fit(points[~test]).predict(points)
    yield "clustering", []
    for arm in arms:
        features = arm.features(list(own.table["input"]))
        for fit, new in own.holdout.stages():
            scores = list(_six(*features(fit, new), labels[fit]))
        yield arm.name, [top_k_accuracy_score(labels[test], each[test[new]], k=3) for each in scores]


def _six(fit: Any, new: Any, labels: np.ndarray) -> Iterator[np.ndarray]:
    scaler = StandardScaler(with_mean=not sparse.issparse(fit)).fit(fit)
    fit, new = scaler.transform(fit), scaler.transform(new)
    yield LogisticRegression(max_iter=ITERATIONS).fit(fit, labels).predict_proba(new)
    yield RidgeClassifier().fit(fit, labels).decision_function(new)
    dense = fit.toarray() if sparse.issparse(fit) else fit
    yield LinearDiscriminantAnalysis().fit(dense, labels).decision_function(new)
    yield KNeighborsClassifier().fit(fit, labels).predict_proba(new)
    yield RandomForestClassifier(random_state=0).fit(fit, labels).predict_proba(new)
    yield ExtraTreesClassifier(random_state=0).fit(fit, labels).predict_proba(new)


def measure(side: Any, options: argparse.Namespace) -> dict[str, Any]:
    seconds, top3, before = {}, {}, 0.0
    for step, scores in side(*corpus(options)):
        seconds[step], before = round(process_time() - before, 1), process_time()
        top3 |= {step: dict(zip(CLASSIFIERS, np.round(scores, 3).tolist(), strict=True))} if scores else {}
    del seconds["start"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # Linux counts in KiB
    return {
        "cpu_seconds": round(sum(seconds.values()), 1),
        "gb": round(peak, 2),
        "steps": seconds,
        "top3": top3,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--utterances", type=int, default=20_000)
    parser.add_argument("--text-width", type=int, default=384)
    papers = ["length", "tfidf", "embedding"]
    parser.add_argument("--arms", nargs="+", choices=[*papers, "content", "function"], default=papers)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        os.environ |= {"INTERP_CACHE": cache, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            mine, theirs = pool.map(measure, (ours, plain), [options] * 2)
    speed_up = round(theirs["cpu_seconds"] / mine["cpu_seconds"], 2)
    sides = {"interp": mine, "scikit-learn": theirs}
    if options.json:
        print(json.dumps(sides | {"speed_up": speed_up}))
    else:
        print(pd.json_normalize(list(sides.values())).set_axis(list(sides)).T, f"\nSpeed-up: {speed_up}")


if __name__ == "__main__":
    main()
