"""A speaker's style labels in one encoder's space at one depth, with what could make them misleading."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_mutual_info_score, silhouette_score

from interp.activations.pooled import Pooled, layer_at
from interp.activations.rows import Rows
from interp.errors import InterpError
from interp.files import digest
from interp.probes.clusters import COLLAPSED, eta_squared, style_clusters, top_variance, usual_clusters
from interp.probes.labels import MOST_CLASSES
from interp.studies.style.utterances import Utterances

VERSION = 1  # of the method, which is part of the cache's key
_SAMPLED = 2000


@dataclass(frozen=True, eq=False)
class Labelling:
    """Each utterance's cluster and distance to its centre. `about` is its row in the table of clusterings."""

    key: str
    labels: np.ndarray
    distances: np.ndarray
    about: dict[str, Any]

    @property
    def place(self) -> dict[str, Any]:
        return {name: self.about[name] for name in ("speaker", "model", "depth", "layer")}


def cluster_count(asked: int | None, training_rows: int, whose: str) -> int:
    most = min(training_rows // 2, MOST_CLASSES)
    if asked is not None and not 4 <= asked <= most:
        raise InterpError(
            f"{asked} clusters don't suit the {training_rows} training clips of {whose}; "
            f"choose from 4 to {most}, or leave the choice out."
        )
    return int(asked or usual_clusters(training_rows))


def label_styles(own: Utterances, pooled: Pooled, depth: int, clusters: int | None, erase: bool) -> Labelling:
    """The clustering is fitted once, and every arm of every later run reads the same one."""
    keys, training, seed = list(own.table["key"]), ~own.holdout.test, own.holdout.seed
    count, layer = (
        cluster_count(clusters, training.sum(), own.speaker),
        layer_at(depth, pooled.encoder.layers),
    )

    def fit(_: object) -> dict[str, np.ndarray]:
        seconds = pooled.seconds(keys)
        found = style_clusters(pooled.states(keys, depth), seconds, training, count, erase=erase, seed=seed)
        some, silhouette = np.random.default_rng(seed).permutation(len(keys))[:_SAMPLED], np.nan
        if 1 < len(set(found.labels[some])) < len(some):
            silhouette = silhouette_score(found.points[some], found.labels[some])
        measures = [top_variance(found.points), silhouette, *eta_squared(np.log(seconds), found.labels)]
        arrays = {"labels": found.labels, "distances": found.distances, "measures": np.array(measures)}
        return {name: array[None] for name, array in arrays.items()}

    rows = Rows("clusterings", [VERSION, own.key, pooled.rows.key, layer, count, erase])
    rows.fill({"all": None}, fit, "Clustering")
    labels, distances, measures = (
        rows.read(["all"], name)[0] for name in ("labels", "distances", "measures")
    )
    share, silhouette, length = measures.tolist()
    sizes = np.bincount(labels[training], minlength=count)
    about = {"speaker": own.speaker, "model": pooled.encoder.name, "depth": depth, "layer": layer}
    about |= {
        "clusters": count,
        "balance": float(sizes.min() / sizes.max()),
        "acoustic_silhouette": silhouette,
        "top10_variance": share,
        "collapsed": share > COLLAPSED,
        "length_eta2": length,
        "session_ami": adjusted_mutual_info_score(own.table["group"], labels),
        "grouped_by": own.grouped_by,
    }
    return Labelling(digest([labels.tolist(), distances.tolist()]), labels, distances, about)
