"""The study's steps on labelled speech: whether the spaces behind its labels hold what listeners hear."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

from interp.activations.pooled import layer_at
from interp.errors import InterpError
from interp.evaluators.sources import Sounds
from interp.files import digest
from interp.manifest import column
from interp.probes.clusters import COLLAPSED, Clustering, eta_squared, style_clusters, top_variance
from interp.probes.holdout import Holdout, held_out, validation_rows
from interp.probes.labels import MOST_CLASSES
from interp.probes.suite import CLASSIFIERS, constant_guesses, mark
from interp.progress import progress
from interp.report.page import write_report
from interp.report.tables import write_result
from interp.runs import open_run
from interp.studies.capture import recordings
from interp.studies.style.labelling import cluster_count
from interp.studies.style.listening import DEFAULT_MODEL, Models, chosen_depths, chosen_encoders, listen
from interp.studies.style.study import OPTIMISTIC, check_choices, provenance
from interp.studies.style.utterances import distinct, named

KIND, COMPONENTS = "style-validation", 10
_FEWEST = 20  # clips on each side of the split


def validate_style(
    manifest: Sounds,
    model: Models = DEFAULT_MODEL,
    *,
    target: str = "emotion",
    depth: int | Sequence[int] = (1, 7),
    clusters: int | None = None,
    select: str = "validation",
    reduction: str = "umap",
    out: str | Path | None = None,
    seed: int = 0,
    int8: bool = False,
    device: str | None = None,
    dtype: str | None = None,
) -> pd.DataFrame:
    """A row for each encoder, depth and label, the `target` or the speaker, on speakers that were held out.

    Those are the ones whose `split` is `test`, or else a random fifth.
    """
    check_choices(select, out)
    if reduction not in ("umap", "pca"):
        raise InterpError(f"There is no reduction '{reduction}'; choose umap or pca.")
    if reduction == "umap" and find_spec("umap") is None:
        raise InterpError("UMAP is not installed; run `pip install 'interp[umap]'`, or use --reduction pca.")
    depths, table = chosen_depths(depth), _labelled(manifest, target, seed)
    cluster_count(clusters, _check_split(table), "the corpus")
    encoders = chosen_encoders(model, device, dtype, int8)
    settings = {
        "models": [encoder.meta for encoder in encoders],
        "target": target,
        "depths": depths,
        "clusters": clusters,
        "select": select,
        "reduction": reduction,
        "seeds": [seed],
        "clips": digest(table[["key", "label", "speaker", "test", "sentence"]].to_json(orient="values")),
    }
    with open_run(out or Path("runs", f"{KIND}-{digest(settings)[:8]}"), KIND, settings) as run:
        pooled, table = listen(encoders, table)
        count = cluster_count(clusters, _check_split(table), "the corpus")
        keys, training, rows = list(table["key"]), ~table["test"].to_numpy(), []
        with progress("Validating", len(pooled) * len(depths)) as advance:
            for each, at in ((each, at) for each in pooled for at in depths):
                if (found := run.record(unit := f"{each.rows.key}-{at}")) is None:
                    styles = style_clusters(
                        each.states(keys, at), each.seconds(keys), training, count, seed=seed
                    )
                    run.finish(unit, found := _measure(table, styles, target, select, reduction, seed))
                place = {"model": each.encoder.name, "depth": at, "layer": layer_at(at, each.encoder.layers)}
                rows += [place | row for row in found]
                advance(1)
        result, tested = pd.DataFrame(rows), table[table["test"]]
        notes = [
            f"{len(tested):,} clips by {tested['speaker'].nunique()} held-out speakers; {count} clusters "
            f"were fitted on the other {training.sum():,}."
        ]
        notes += [OPTIMISTIC] * (select == "test")
        result.attrs = settings | provenance(settings["models"]) | {"notes": notes, "out": str(run.folder)}
        write_result(run.folder, result)
        write_report(run.folder)
    return result


def _labelled(manifest: Sounds, target: str, seed: int) -> pd.DataFrame:
    table = recordings(manifest)
    labels, speakers = column(table, target), column(table, "speaker")
    table = distinct(named(named(table, str(labels.name)), str(speakers.name))).sort_values(["path", "key"])
    table["label"] = table[labels.name]
    if not 1 < table["label"].nunique() <= min(len(table) // 5, MOST_CLASSES):
        raise InterpError(
            f"'{target}' has {table['label'].nunique()} values; name a column of a few classes."
        )
    if "split" in table and (test := table["split"].astype(str).str.lower() == "test").any():
        if both := set(table["speaker"][test]) & set(table["speaker"][~test]):
            raise InterpError(
                f"Speaker {min(both)} is on both sides of the 'split' column; hold whole speakers out, or "
                "delete the column."
            )
    else:
        test = held_out(table["speaker"], seed, fewest=2 if table["speaker"].nunique() > 3 else 1)
    return table.assign(test=test, sentence=table.get("text", table["path"]).fillna(table["path"]))


def _check_split(table: pd.DataFrame) -> int:
    """The number of training rows."""
    training, test = int((~table["test"]).sum()), int(table["test"].sum())
    if min(training, test) < _FEWEST:
        raise InterpError(
            f"The split by speaker leaves {training} clips to train on and {test} to test on; "
            f"give enough for {_FEWEST} on each side."
        )
    return training


def _measure(
    table: pd.DataFrame, styles: Clustering, target: str, select: str, reduction: str, seed: int
) -> list[dict[str, Any]]:
    test, speakers = table["test"].to_numpy(), table["speaker"].to_numpy(str)
    points, share = styles.points.astype(np.float32), top_variance(styles.points)
    probes = {target: (table["label"], _probe(points, table["label"], speakers, test, select, seed))}
    if len(set(speakers[test])) > 1:
        # Who speaks can be learnt only from the held-out speakers themselves, on other sentences.
        own = table[test]
        groups = own["sentence" if own["sentence"].nunique() >= 5 else "path"].to_numpy(str)
        found = _probe(points[test], own["speaker"], groups, held_out(groups, seed), select, seed)
        probes["identity"] = (table["speaker"], found)
    components, rows = _reduce(points[test], reduction, seed), []
    for name, (labels, found) in probes.items():
        truth = labels[test]
        eta = np.nan_to_num(eta_squared(components, truth))
        found |= {
            "eta2": eta.mean(),
            "eta2_max": eta.max(),
            "eta2_null": (truth.nunique() - 1) / (len(truth) - 1),
            "ari": adjusted_rand_score(truth, styles.labels[test]),
            "ami": adjusted_mutual_info_score(truth, styles.labels[test]),
        }
        rows.append({"target": name, **found, "top10_variance": share, "collapsed": share > COLLAPSED})
    return rows


def _probe(
    points: np.ndarray, names: pd.Series, groups: np.ndarray, test: np.ndarray, select: str, seed: int
) -> dict[str, Any]:
    labels, holdout = (
        pd.factorize(names, sort=True)[0],
        Holdout(test, validation_rows(groups, test, seed), seed),
    )
    guesses = holdout.guesser(lambda fit, new: (points[fit], points[new]))(labels)[..., :1]
    marks, best = holdout.marks(guesses, labels, select)
    floor = mark(constant_guesses(labels[~test], test.sum())[..., :1], labels[test])
    return {
        "classifier": CLASSIFIERS[best],
        "f1": marks.f1[best],
        "f1_floor": floor.f1[0],
        "accuracy": marks.hits[best].mean(),
        "floor": floor.hits.mean(),
        "tested": int(test.sum()),
    }


def _reduce(points: np.ndarray, reduction: str, seed: int) -> np.ndarray:
    """Ten components, found without any label."""
    if reduction == "pca":
        return PCA(min(COMPONENTS, points.shape[1]), random_state=seed).fit_transform(points)
    from umap import UMAP

    return UMAP(n_components=COMPONENTS, random_state=seed, n_jobs=1).fit_transform(points)
