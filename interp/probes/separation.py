"""Is a target a read of the phones in disguise? Take them out of the states, and fit again."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from interp.errors import InterpError
from interp.probes import scores
from interp.probes.erasure import Eraser, class_means, leace, random_subspace
from interp.probes.fitting import check_varies
from interp.probes.labels import FIRST_SWAP, REAL, Labels, make_labels, with_nulls
from interp.probes.moments import accumulate
from interp.probes.ridge import Erase, Ridge, cross_validate, predict
from interp.probes.splits import Design, make_design
from interp.probes.states import States, as_states

RANDOM_DRAWS = 3


@dataclass(frozen=True, eq=False)
class Separation:
    """`table` has a row for each way of erasing: none, phones, random and leace.

    `overlap` has the share of the reader's squared length inside the phone subspace, and what to hold it
    against. `erasers` are fitted on all frames; those behind the scores never saw their held-out groups.
    """

    table: pd.DataFrame
    overlap: dict[str, float]
    erasers: dict[str, Eraser]


def separate(
    X: Any,
    y: ArrayLike,
    phones: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    clips: ArrayLike | None = None,
    times: ArrayLike | None = None,
    classes: bool | None = None,
    shuffles: int = 100,
    seed: int = 0,
) -> Separation:
    """How well `y` and `phones` are read from `X` (frames, width) before and after the phones are erased.

    Any classes may stand in for phones. The other arguments are those of `fit_reader`.
    """
    states = as_states(X)
    frames, width = states.shape
    targets = target, sounds = [make_labels(y, frames, classes), make_labels(phones, frames, classes=True)]
    if len(sounds.classes) > width:
        raise InterpError(
            f"Erasing {len(sounds.classes)} classes from {width} dimensions leaves none; use fewer classes."
        )
    design = make_design(frames, groups, clips, times, seed=seed)
    folds, columns = design.fold_rows(), slice(target.outputs, None)
    sums = accumulate(states, targets, folds)
    whole = Ridge(sums)
    check_varies(whole)
    subspace, covariance = class_means(whole.moments, columns), whole.moments.covariance()

    ways: list[tuple[str, Erase | None]] = [("none", None), ("phones", partial(class_means, columns=columns))]
    ways += [
        ("random", partial(random_subspace, rank=subspace.rank, seed=seed + n)) for n in range(RANDOM_DRAWS)
    ]
    ways += [("leace", partial(leace, columns=columns))]
    rows, erasers, penalties, name = [], {}, {}, scores.metric(target)
    for way, erase in ways:
        validated = cross_validate(sums, targets, erase)
        predicted = predict(states, targets, folds, validated.fits)
        penalties[way] = validated.best_penalty()
        row: dict[str, Any] = {"erased": way, "rank": 0, "variance_removed": 0.0}
        if erase:
            erasers[way] = erase(whole.moments)
            row |= {"rank": erasers[way].rank, "variance_removed": _moved(erasers[way], covariance)}
        for key, labels, series in zip((name, "phone_accuracy"), targets, predicted, strict=True):
            found = scores.score_interval(labels, series[:, REAL], design)
            row |= {key: found.value, f"{key}_low": found.low, f"{key}_high": found.high}
        rows.append(row)
    table = pd.DataFrame(rows).groupby(["erased", "rank"], sort=False, as_index=False).mean()
    table["phone_floor"] = scores.majority_floor(sounds)
    nulled = with_nulls(target, design, shuffles, seed)
    return Separation(table, _overlap(states, nulled, design, subspace, penalties["none"]), erasers)


def _moved(eraser: Eraser, covariance: np.ndarray) -> float:
    """The variance of what the eraser subtracts, as a share of the whole."""
    return float(np.sum(eraser.dual * (covariance @ eraser.dual)) / covariance.trace())


def _overlap(
    states: States, labels: Labels, design: Design, subspace: Eraser, penalty: float
) -> dict[str, float]:
    """Ridge shuns directions of high variance, such as the phones', whatever its labels are.

    So the fair comparison is with readers of swapped labels that have the same penalty.
    """
    ridge = Ridge(accumulate(states, [labels], [np.arange(len(design.clips))]))
    weights = ridge.fit(np.full(len(ridge.moments.y), penalty)).weights
    shares = subspace.share(weights.T.reshape(labels.series.shape[1], labels.outputs, -1))
    nulls = shares[FIRST_SWAP:]
    low, middle, high = np.nanquantile(nulls, [0.025, 0.5, 0.975]) if len(nulls) else [np.nan] * 3
    return {
        "share": float(shares[REAL]),
        "share_chance": subspace.rank / len(weights),
        "share_null": float(middle),
        "share_null_low": float(low),
        "share_null_high": float(high),
    }
