"""The fusion study with its states stored and computed each time, and its bootstrap, in CPU seconds."""

import argparse
import json
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import interp
from interp.evaluators.sources import clip_table
from interp.speech.audio import read_audio
from interp.stats import hierarchical_bootstrap


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return round(time.process_time() - start, 2)


def bootstrap(speakers: int, seeds: int, utterances: int = 5000) -> dict[str, float]:
    rng = np.random.default_rng(0)
    differences, words = rng.integers(-2, 3, (seeds, utterances)), rng.integers(5, 30, utterances)
    work = partial(hierarchical_bootstrap, differences, words, np.arange(utterances) % speakers)
    taken = seconds(work)
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"speakers": speakers, "seeds": seeds, "seconds": taken, "peak_megabytes": round(peak / 1e6, 1)}


def first_clips(manifest: Path, split: str, wanted: float) -> pd.DataFrame:
    """A split's first clips of under 5 s, until they last `wanted` seconds."""
    table, rows, total = clip_table(manifest, split), [], 0.0
    for row, file in table["file"].items():
        if (length := read_audio(file).seconds) < 5:
            rows.append(row)
            if (total := total + length) >= wanted:
                break
    return table.loc[rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path, help="with text, and train and test in its split column")
    parser.add_argument("--model", default="wav2vec2-base-960h")
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--seconds", type=float, default=24, help="of training speech")
    given = parser.parse_args()
    torch.set_num_threads(1)
    clips = pd.concat(
        [first_clips(given.manifest, "train", given.seconds), first_clips(given.manifest, "test", 5)]
    )
    encoder = interp.load(given.model, "cpu")
    interp.read_states(encoder, clips["file"].iloc[0])  # neither way pays for loading the weights
    study = partial(interp.study_fusion, clips, encoder, epochs=given.epochs)
    with tempfile.TemporaryDirectory() as folder:
        stored = seconds(partial(study, out=Path(folder, "stored")))
        computed = seconds(partial(study, out=Path(folder, "computed"), recompute=True))
    found = {"clips": len(clips), "epochs": given.epochs, "stored": stored, "computed": computed}
    print(json.dumps(found | {"ratio": round(computed / stored, 2)}))
    for speakers, seeds in ((100, 1), (2500, 3)):
        print(json.dumps(bootstrap(speakers, seeds)))


if __name__ == "__main__":
    main()
