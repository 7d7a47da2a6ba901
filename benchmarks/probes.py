"""Time the readers beside scikit-learn and dimension beside scikit-dimension; measure memory on a big store.

The states are synthetic: smooth walks on a curved manifold, with noise. Both sides get the same arrays,
folds, penalties and shuffles, and their answers are printed together.
"""

import argparse
import json
import platform
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
import sklearn
import torch
from scipy.ndimage import gaussian_filter1d
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from interp.activations import store
from interp.probes import fit_reader, intrinsic_dimension
from interp.probes.dimension import NEIGHBOURS
from interp.probes.labels import make_labels, with_nulls
from interp.probes.ridge import PENALTIES
from interp.probes.splits import FOLDS, make_design
from interp.runs import open_run

CLIP_FRAMES, LATENT = 17_884 / 420, 16


def synthetic(frames: int, width: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """States, a target and each frame's clip. The seed changes the walks, and not the manifold."""
    rng, mixing = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(LATENT, width))
    latent = gaussian_filter1d(rng.normal(size=(frames, LATENT)), 2, axis=0)
    latent /= latent.std()
    states = np.tanh(latent.astype(np.float32) @ (mixing / LATENT**0.5).astype(np.float32))
    states += 0.1 * rng.standard_normal(states.shape, dtype=np.float32)
    return states, latent[:, 0] + 0.6 * rng.normal(size=frames), (np.arange(frames) / CLIP_FRAMES).astype(int)


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = perf_counter()
    return work(), perf_counter() - start


def readers(options: argparse.Namespace) -> dict[str, Any]:
    """The peer fits all shuffles as one multi-target ridge, with one penalty, picked by the real labels."""
    X, y, clips = synthetic(options.frames, options.width)
    fit, ours = timed(lambda: fit_reader(X, y, clips, shuffles=options.shuffles))
    design = make_design(len(y), clips)
    labels = with_nulls(make_labels(y, len(y)), design, options.shuffles, 0)
    predicted = np.full(len(y), np.nan)

    def nested() -> None:
        for fold in range(options.peer_folds):
            train = design.folds != fold
            search = GridSearchCV(
                make_pipeline(StandardScaler(), Ridge()),
                {"ridge__alpha": [penalty * train.sum() for penalty in PENALTIES]},
                cv=PredefinedSplit(design.folds[train]),
                scoring=lambda model, x, targets: r2_score(targets[:, 0], model.predict(x)[:, 0]),
            )
            search.fit(X[train], labels.series[train])
            predicted[~train] = labels.restore(search.predict(X[~train])[:, 0])

    peer, done = timed(nested)[1] * FOLDS / options.peer_folds, ~np.isnan(predicted)
    return {
        "seconds": ours,
        "peer_seconds": peer,
        "ratio": peer / ours,
        "peer": f"scikit-learn {sklearn.__version__}, timed on {options.peer_folds} of {FOLDS} outer folds",
        "r2": r2_score(y[done], fit.predictions[done]),
        "peer_r2": r2_score(y[done], predicted[done]),
    }


def dimension(options: argparse.Namespace) -> dict[str, Any]:
    """The peer gives two all-frames figures from one search. Ours adds per-clip ones, and intervals."""
    import skdim

    X, _, clips = synthetic(options.frames, options.width)
    found, ours = timed(lambda: intrinsic_dimension(X, clips).all_frames)

    def both() -> tuple[float, float]:
        near = NearestNeighbors(n_neighbors=NEIGHBOURS, n_jobs=-1).fit(X).kneighbors()
        twonn = skdim.id.TwoNN(dist=True, method="mle").fit(near[0][:, :2])
        mle = skdim.id.MLE().fit(X, precomputed_knn_arrays=near, n_neighbors=NEIGHBOURS)
        return float(twonn.dimension_), float(mle.dimension_)

    (twonn, mle), peer = timed(both)
    row = {
        "seconds": ours,
        "peer_seconds": peer,
        "ratio": peer / ours,
        "peer": f"scikit-dimension {skdim.__version__}",
    }
    return row | {
        "twonn": found["twonn"].value,
        "peer_twonn": twonn,
        "mle": found["mle"].value,
        "peer_mle": mle,
    }


def memory(options: argparse.Namespace) -> dict[str, Any]:
    """The peak resident size of the whole `interp probe` command, on a store of ten times the frames."""
    settings = {"model": "synthetic", "store_format": store.FORMAT, "layers": [0], "width": options.width}
    with tempfile.TemporaryDirectory() as scratch:
        folder, shards, count = Path(scratch), {}, 0
        with open_run(folder, store.KIND, settings) as run:
            for shard in range(40):
                X, y, clips = synthetic(options.frames // 4, options.width, shard)
                starts = pd.Series(clips).groupby(clips).cumcount() * 0.085
                frames = pd.DataFrame(
                    {"clip": count + clips, "start": starts, "end": starts + 0.085, "pitch": y}
                )
                frames = frames.assign(speech=True, loudness=X[:, 0])
                blocks = [(0, torch.from_numpy(X)[None])]
                store.write_shard(folder, f"{shard:05d}", frames, 1, options.width, blocks.copy)
                shards[f"{shard:05d}"], count = len(X), count + clips[-1] + 1
            names = [f"{clip}.wav" for clip in range(count)]
            table = pd.DataFrame({"path": names, "file": names})
            store.finish_store(run, table, [{"shards": shards, "skipped": {}, "cut_off": []}])
        command = [sys.executable, "-c", "from interp.cli import main; main()", "probe", scratch]
        command += ["--target", "pitch", "--shuffles", str(options.shuffles), "--json"]
        printed, seconds = timed(lambda: subprocess.check_output(command))
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    r2 = json.loads(printed)["rows"][0]["r2"]
    return {"frames": sum(shards.values()), "seconds": seconds, "peak_gb": peak / 1e9, "r2": r2}


def main() -> None:
    # Memory goes first: a child's peak counts from that of its parent.
    parts = {"memory": memory, "readers": readers, "dimension": dimension}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--frames", type=int, default=17_884)
    parser.add_argument("--width", type=int, default=3072)
    parser.add_argument("--shuffles", type=int, default=100)
    parser.add_argument(
        "--peer-folds",
        type=int,
        choices=range(1, FOLDS + 1),
        default=1,
        help="scikit-learn's outer folds are equal work, so this many are timed and scaled to five",
    )
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    rows = []
    for name in (name for name in parts if name in options.parts):
        rows.append({"part": name, **parts[name](options)})
        if not options.json:
            print(
                ", ".join(f"{k} {v:.4g}" if isinstance(v, float) else f"{k} {v}" for k, v in rows[-1].items())
            )
    if options.json:
        meta = {"frames": options.frames, "width": options.width, "shuffles": options.shuffles}
        meta |= {"machine": platform.machine(), "threads": torch.get_num_threads()}
        print(json.dumps({"meta": meta, "rows": rows}))


if __name__ == "__main__":
    main()
