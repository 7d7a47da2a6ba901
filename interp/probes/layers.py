"""A reader at every layer: the layer curve, with its baselines and a p that allows for trying them all."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from interp.errors import InterpError
from interp.probes import scores
from interp.probes.baselines import time_features, track_features
from interp.probes.fitting import Fit, fit_layer, held_out_score
from interp.probes.labels import Labels, make_labels, with_nulls
from interp.probes.reader import Reader, join
from interp.probes.splits import Design, make_design
from interp.probes.states import as_states
from interp.progress import progress
from interp.stats import Interval, permutation_p


@dataclass(frozen=True, eq=False)
class Curve:
    """`table` has a row a layer. `best` is the score when each fold's training groups choose the layer."""

    table: pd.DataFrame
    best: Interval
    reader: Reader


def fit_layers(
    layers: Mapping[int, Any],
    y: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    clips: ArrayLike | None = None,
    times: ArrayLike | None = None,
    prosody: np.ndarray | None = None,
    layer0: Any = None,
    classes: bool | None = None,
    split: str = "group",
    shuffles: int = 100,
    seed: int = 0,
) -> Curve:
    """`fit_reader` on the (frames, width) states of each layer, with the same folds and shuffles.

    `prosody` is (frames, tracks), for the baseline of that name. `layer0` gives that baseline its states
    when layer 0 is not among `layers`.
    """
    stacks = {layer: as_states(states) for layer, states in layers.items()}
    if len(shapes := {tuple(states.shape) for states in stacks.values()}) != 1:
        raise InterpError("Give one or more layers, each with states of the same shape.")
    frames = shapes.pop()[0]
    labels = make_labels(y, frames, classes)
    design = make_design(frames, groups, clips, times, split=split, seed=seed)
    grouped = make_design(frames, groups, clips, times, seed=seed)
    nulled, name = with_nulls(labels, design, shuffles, seed), scores.metric(labels)

    fits, rows = {}, []
    with progress("Probing", len(stacks)) as advance:
        for layer, states in stacks.items():
            fits[layer] = fit_layer(states, nulled, design, layer)
            rows.append({"layer": layer, **_row(fits[layer])})
            if split == "frame":
                rows[-1][f"{name}_grouped"] = held_out_score(states, labels, grouped).value
            advance(1)
    table = pd.DataFrame(rows)
    table["p"] = permutation_p(table[name], np.array([fit.nulls for fit in fits.values()]))

    def baseline(features: Any) -> float:
        return np.nan if features is None else held_out_score(as_states(features), labels, design).value

    table[f"{name}_time"] = baseline(time_features(design))
    table[f"{name}_prosody"] = max(
        map(baseline, [None] if prosody is None else track_features(prosody, design))
    )
    table[f"{name}_layer0"] = fits[0].score if 0 in fits else baseline(layer0)
    best = min(fits, key=lambda layer: fits[layer].inner_errors.sum())
    reader = join([fit.reader for fit in fits.values()], best)
    return Curve(table, _chosen_inside(list(fits.values()), labels, design), reader)


def _row(fit: Fit) -> dict[str, float]:
    name = fit.metric
    return {
        name: fit.score,
        f"{name}_low": fit.low,
        f"{name}_high": fit.high,
        **({"r2_within": fit.r2_within} if name == "r2" else {"floor": fit.floor}),
        f"{name}_shuffled_labels": fit.shuffled_labels,
        f"{name}_shuffled_states": fit.shuffled_states,
        f"{name}_swapped": float(np.quantile(fit.nulls, 0.95)) if len(fit.nulls) else np.nan,
        "p": fit.p,
        "penalty": fit.penalty,
    }


def _chosen_inside(fits: list[Fit], labels: Labels, design: Design) -> Interval:
    chosen = np.argmin([fit.inner_errors for fit in fits], axis=0)[design.folds]
    predicted = np.array([fit.predicted for fit in fits])[chosen, np.arange(len(chosen))]
    return scores.score_interval(labels, predicted, design)
