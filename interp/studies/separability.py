"""Does a target survive once the phones are taken out of the states, and what shape is left?"""

import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from interp.activations.store import Layer, Store
from interp.errors import InterpError
from interp.probes.dimension import ESTIMATORS, FEWEST_CLIPS, intrinsic_dimension
from interp.probes.erasure import Eraser
from interp.probes.separation import separate
from interp.progress import progress
from interp.report.curves import plot_separability
from interp.report.page import write_report
from interp.report.tables import write_result
from interp.steering.doses import Layers
from interp.studies.capture import layer_list
from interp.studies.questions import Labelled, Question, as_store, provenance, results_folder


def separability(
    store: Store | str | Path,
    target: str = "intensity",
    group: str | None = None,
    *,
    layers: Layers | None = None,
    erase: str = "phone",
    shuffles: int = 100,
    seed: int = 0,
    classes: bool | None = None,
    all_frames: bool = False,
    drop_missing: bool = False,
    judge: str | None = None,
    device: str | None = None,
    out: str | Path | None = None,
) -> pd.DataFrame:
    """A row for each layer and what was `erased` from it: none, phones, random subspaces, or LEACE.

    The default layer is the store's middle one. `erase` may name a column of classes to stand in for the
    phones. `attrs["scales"]` has dimension against scale.
    """
    store = as_store(store)
    question = Question(target, group, classes, all_frames, drop_missing, judge, device)
    sounds = Question(erase, question.group_name(store.clips), True, True, drop_missing)
    chosen = layer_list(layers) or [store.layers[len(store.layers) // 2]]
    for layer in chosen:
        store.layer(layer)
    if sounds.target not in (*store.clips, "phone"):
        raise InterpError(f"'{erase}' has no classes to erase; choose phone or a column of the manifest.")
    question.check(store.clips)
    sounds.check(store.clips)

    settings = {"layers": chosen, "erase": erase, "shuffles": shuffles, "seed": seed}
    with results_folder(store, out, "separability", [question], settings) as folder:
        known = sounds.label(store)
        phones = pd.Series(known.values, known.rows).reindex(store.frames.index)
        found = question.label(store, phones.notna())
        tables, scales = [], []
        with progress("Separating", len(chosen)) as advance:
            for layer in chosen:
                states = store.layer(layer, found.rows)
                separation = separate(
                    states,
                    found.values,
                    phones.iloc[found.rows],
                    found.groups,
                    clips=found.clips,
                    times=found.times,
                    classes=classes,
                    shuffles=shuffles,
                    seed=seed,
                )
                extra = {"none": {}, "phones": dict(separation.overlap)}
                for erased, columns in extra.items():
                    figures, curve = _dimension(states, found, separation.erasers.get(erased), seed)
                    columns |= figures
                    scales += [{"layer": layer, "erased": erased, **point} for point in curve]
                table = separation.table.join(pd.DataFrame.from_dict(extra, orient="index"), on="erased")
                table.insert(0, "layer", layer)
                table.insert(1, "target", question.target)
                tables.append(table)
                advance(1)
        result = pd.concat(tables, ignore_index=True)
        more = {
            "erase": sounds.target,
            "erase_classes": phones.iloc[found.rows].nunique(),
            "width": store.width,
        }
        result.attrs = (
            provenance(store, seed, shuffles) | found.meta | more | {"scales": scales, "out": str(folder)}
        )
        write_result(folder, result)
        plot_separability(result, folder / "separability")
        write_report(folder)
    return result


def _dimension(
    states: Layer, found: Labelled, eraser: Eraser | None, seed: int
) -> tuple[dict[str, float], list[dict[str, Any]]]:
    """Columns for the table, and the curve over scale."""
    if found.meta["clips"] < FEWEST_CLIPS:
        warnings.warn(f"Dimension is left out: it takes at least {FEWEST_CLIPS} clips.", stacklevel=3)
        return {}, []
    dimension = intrinsic_dimension(states, found.clips, transform=eraser, seed=seed)
    columns: dict[str, float] = {}
    for name in ESTIMATORS:
        interval = getattr(dimension, name)
        columns |= {name: interval.value, f"{name}_low": interval.low, f"{name}_high": interval.high}
        columns[f"{name}_all_frames"] = dimension.all_frames[name].value
    return columns, dimension.scales.to_dict("records")
