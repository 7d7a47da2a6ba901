"""Readers of what a story calls for. All are fitted, and their layers chosen, on training stories alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from interp.activations.store import Store
from interp.probes.fitting import fit_reader
from interp.probes.labels import make_labels
from interp.probes.layers import fit_layers
from interp.probes.scores import score_interval
from interp.probes.splits import FEWEST_GROUPS, Design, sums_by
from interp.probes.states import chunks
from interp.stats import Interval
from interp.studies.emotion.bench import bounded


@dataclass(frozen=True, eq=False)
class Read:
    """Each row's value from a reader that never saw its story, and the training stories' layer curve."""

    values: np.ndarray
    layer: int
    curve: pd.DataFrame


def read_target(
    layers: Mapping[int, Any], rows: pd.DataFrame, target: str, shuffles: int, seed: int
) -> Read | None:
    """`rows` has `story`, `whole`, `held_out`, `time` and the target. None if it never varies in training."""
    training = np.flatnonzero(~rows.held_out)
    own = rows.iloc[training]
    if own[target].nunique() < 2:
        return None
    design: dict[str, Any] = {"groups": own.whole, "clips": own.story, "times": own.time, "seed": seed}
    subsets = {layer: _Rows(states, training) for layer, states in layers.items()}
    curve = fit_layers(subsets, own[target], shuffles=shuffles, **design)
    best = curve.reader.best
    values = np.concatenate([curve.reader(x) for _, x in chunks(layers[best], np.arange(len(rows)))])
    values[training] = fit_reader(subsets[best], own[target], shuffles=0, **design).predictions
    return Read(values, best, curve.table)


def held_out_scores(values: np.ndarray, rows: pd.DataFrame, target: str, seed: int) -> dict[str, float]:
    """R² on the held-out stories, and the same when their states are dealt out at random."""
    held_out = rows.held_out.to_numpy()
    wanted, read = rows[target].to_numpy()[held_out], values[held_out]
    if len(np.unique(wanted)) < 2:
        return bounded("r2", Interval(np.nan, np.nan, np.nan)) | {"r2_shuffled_states": np.nan}
    labels, groups = make_labels(wanted, len(wanted)), pd.factorize(rows.whole[held_out])[0]
    read, design = (read - labels.mean) / labels.scale, Design(groups, groups, groups, groups)
    shuffled = score_interval(labels, np.random.default_rng(seed).permutation(read), design)
    r2 = score_interval(labels, read, design)
    if (pd.Series(wanted).groupby(groups).nunique() > 1).sum() < FEWEST_GROUPS:
        r2 = Interval(r2.value, np.nan, np.nan)  # leaving one story out could leave nothing to explain
    return bounded("r2", r2) | {"r2_shuffled_states": shuffled.value}


def sentence_states(store: Store, frames: pd.DataFrame) -> dict[int, np.ndarray]:
    """At each layer, the mean state of each sentence that has speech frames, in the sentences' order."""
    codes, means = pd.factorize(frames.sentence, sort=True)[0], {}
    for layer in store.layers:
        sums = np.zeros((codes.max() + 1, store.width))
        for rows, x in chunks(store.layer(layer, frames.index.to_numpy()), np.arange(len(frames))):
            part = sums_by(codes[rows], x)
            sums[: len(part)] += part
        means[layer] = (sums / np.bincount(codes)[:, None]).astype(np.float32)
    return means


class _Rows:
    """Some rows of a layer, which stay on disk until they are read."""

    def __init__(self, states: Any, rows: np.ndarray) -> None:
        self.states, self.rows, self.shape = states, rows, (len(rows), states.shape[1])

    def __getitem__(self, rows: Any) -> Any:
        return self.states[self.rows[rows]]
