"""A linear reader of one layer, scored on held-out groups beside its controls."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from interp.errors import InterpError
from interp.probes import scores
from interp.probes.labels import (
    FIRST_SWAP,
    REAL,
    SHUFFLED_LABELS,
    SHUFFLED_STATES,
    Labels,
    make_labels,
    with_nulls,
)
from interp.probes.moments import Sums, accumulate
from interp.probes.reader import Reader
from interp.probes.ridge import Ridge, cross_validate, predict
from interp.probes.splits import Design, make_design
from interp.probes.states import States, as_states
from interp.stats import Interval, permutation_p


def _only(metric: str, name: str) -> Any:
    """A field of a Fit under its metric's name, so that an accuracy is never taken for an R²."""
    return property(lambda fit: getattr(fit, name) if fit.metric == metric else np.nan)


@dataclass(frozen=True, eq=False)
class Fit:
    """Held-out scores of a reader. `metric` is `r2` for numbers and `accuracy` for classes.

    `nulls` has the score of each swap of label series between clips. `inner_errors` has, for each fold,
    the error inside its training groups. `reader` is fitted on all frames, with `penalty`.
    """

    metric: str
    score: float
    low: float
    high: float
    shuffled_labels: float
    shuffled_states: float
    p: float
    r2_within: float
    floor: float
    penalty: float
    nulls: np.ndarray = field(repr=False)
    labels: Labels = field(repr=False)
    predicted: np.ndarray = field(repr=False)
    inner_errors: np.ndarray = field(repr=False)
    reader: Reader = field(repr=False)

    r2 = _only("r2", "score")
    r2_low = _only("r2", "low")
    r2_high = _only("r2", "high")
    r2_shuffled_labels = _only("r2", "shuffled_labels")
    r2_shuffled_states = _only("r2", "shuffled_states")
    accuracy = _only("accuracy", "score")

    @property
    def predictions(self) -> np.ndarray:
        """Each frame's held-out prediction, in the target's own terms."""
        return self.labels.restore(self.predicted)


def fit_reader(
    X: Any,
    y: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    clips: ArrayLike | None = None,
    times: ArrayLike | None = None,
    classes: bool | None = None,
    split: str = "group",
    shuffles: int = 100,
    seed: int = 0,
) -> Fit:
    """Read `y` (frames,) from `X` (frames, width), holding whole `groups` out.

    Give `clips` too where a group, such as a speaker, holds several. A clip's rows are taken to be in
    order of time unless `times` is given. Numbers get ridge regression, and other labels (or numbers,
    with `classes=True`) a ridge classifier.
    """
    states = as_states(X)
    labels = make_labels(y, states.shape[0], classes)
    design = make_design(states.shape[0], groups, clips, times, split=split, seed=seed)
    return fit_layer(states, with_nulls(labels, design, shuffles, seed), design)


def fit_layer(states: States, labels: Labels, design: Design, layer: int = 0) -> Fit:
    """Fit labels that already carry their nulls."""
    folds = design.fold_rows()
    sums = accumulate(states, [labels], folds)
    validated = cross_validate(sums, [labels])
    (predicted,) = predict(states, [labels], folds, validated.fits)
    each, real = scores.scores(labels, predicted), predicted[:, REAL].copy()
    interval, penalty = scores.score_interval(labels, real, design), validated.best_penalty()
    return Fit(
        metric=scores.metric(labels),
        score=interval.value,
        low=interval.low,
        high=interval.high,
        shuffled_labels=float(each[SHUFFLED_LABELS]),
        shuffled_states=float(each[SHUFFLED_STATES]),
        p=float(permutation_p([interval.value], each[None, FIRST_SWAP:])[0]),
        r2_within=scores.r2_within(labels, real, design),
        floor=scores.majority_floor(labels),
        penalty=penalty,
        nulls=each[FIRST_SWAP:],
        labels=labels,
        predicted=real,
        inner_errors=validated.errors[:, :, REAL].min(axis=1),
        reader=_reader(sums, labels, penalty, layer),
    )


def held_out_score(features: States, labels: Labels, design: Design) -> Interval:
    """The score alone, with no controls, for baselines."""
    folds = design.fold_rows()
    validated = cross_validate(accumulate(features, [labels], folds), [labels])
    return scores.score_interval(
        labels, predict(features, [labels], folds, validated.fits)[0][:, REAL], design
    )


def check_varies(ridge: Ridge) -> None:
    if (ridge.moments.xx.diagonal() <= ridge.moments.floor).all():
        raise InterpError("The states are the same in every frame; check the model and the audio.")


def _reader(sums: list[Sums], labels: Labels, penalty: float, layer: int) -> Reader:
    ridge = Ridge(sums)
    check_varies(ridge)
    fit, real = ridge.fit(np.full(len(sums[0].y), penalty)), slice(labels.outputs)
    weights = labels.scale * fit.weights[:, real].astype(float)
    bias = labels.mean + labels.scale * fit.bias[real] - np.einsum("i,ij->j", fit.origin, weights)
    norm = sum(part.norm for part in sums) / sum(part.n for part in sums)
    pattern = ridge.moments.xy[:, real] / labels.scale
    return Reader((layer,), weights[None], bias[None], pattern[None], np.array([norm]), layer, labels.classes)
