"""From a store and a target to the layer curve, its plot, and a reader to use on new clips."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import pandas as pd

from interp.activations.store import Store
from interp.errors import InterpError
from interp.probes.layers import fit_layers
from interp.report.curves import plot_curves
from interp.report.page import write_report
from interp.report.tables import write_result
from interp.steering.doses import Layers
from interp.studies.capture import layer_list
from interp.studies.questions import TRACKS, Question, as_store, file_name, provenance, results_folder
from interp.studies.readers import reader_direction


def probe(
    store: Store | str | Path,
    target: str | Sequence[str] = "intensity",
    group: str | None = None,
    *,
    layers: Layers | None = None,
    split: str = "group",
    shuffles: int = 100,
    seed: int = 0,
    classes: bool | None = None,
    all_frames: bool = False,
    drop_missing: bool = False,
    judge: str | None = None,
    device: str | None = None,
    out: str | Path | None = None,
) -> pd.DataFrame:
    """A row for each target and layer: how well a linear reader does on held-out groups, and its controls.

    A target is a column of the manifest or, per frame, `pitch`, `loudness`, `phone`, or one of the judge's
    outputs, such as `judge_intensity`. `attrs["targets"]` has each one's best layer and reader file.
    """
    store = as_store(store)
    names = [target] if isinstance(target, str) else target
    questions = list(
        dict.fromkeys(Question(n, group, classes, all_frames, drop_missing, judge, device) for n in names)
    )
    if not questions:
        raise InterpError("There is nothing to read; name a target.")
    chosen = layer_list(layers) or store.layers
    for layer in chosen:
        store.layer(layer)
    for question in questions:
        question.check(store.clips)

    meta, tables, about = provenance(store, seed, shuffles) | {"split": split}, [], {}
    settings = {"layers": chosen, "split": split, "shuffles": shuffles, "seed": seed}
    with results_folder(store, out, "probe", questions, settings) as folder:
        for question in questions:
            name, found = question.target, question.label(store)
            curve = fit_layers(
                {layer: store.layer(layer, found.rows) for layer in chosen},
                found.values,
                found.groups,
                clips=found.clips,
                times=found.times,
                prosody=store.frames[[track for track in TRACKS if track != name]].to_numpy()[found.rows],
                layer0=store.layer(0, found.rows) if 0 in store.layers else None,
                classes=classes,
                split=split,
                shuffles=shuffles,
                seed=seed,
            )
            meta["judge"] = found.meta.get("judge", meta["judge"])
            reader = replace(curve.reader, meta=meta | found.meta | {"target": name})
            files = {"reader": folder / f"{file_name(name)}.reader.safetensors"}
            reader.save(files["reader"], overwrite=True)
            if "fingerprint" in meta and not reader.classes:
                files["direction"] = folder / f"{file_name(name)}.direction.safetensors"
                reader_direction(reader).save(files["direction"])
            best = {"best_layer": reader.best, "best": asdict(curve.best)}
            about[name] = found.meta | best | {key: str(path) for key, path in files.items()}
            curve.table.insert(1, "target", name)
            tables.append(curve.table)
        result = pd.concat(tables, ignore_index=True)
        result.attrs = meta | {"targets": about, "out": str(folder)}
        write_result(folder, result)
        plot_curves(result, folder / "curve")
        write_report(folder)
    return result
