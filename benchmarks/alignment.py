"""The share of 10 ms frames on which the aligner agrees with CMU ARCTIC's own phone labels."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from interp.errors import InterpError
from interp.manifest import read_manifest
from interp.speech.align import align
from interp.speech.audio import read_audio
from interp.stats import group_bootstrap


def phones_at(table: pd.DataFrame, times: np.ndarray) -> np.ndarray:
    return table["phone"].to_numpy()[np.searchsorted(table["end"], times).clip(max=len(table) - 1)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="holds clips.csv, and phones.csv with path, start, end, phone"
    )
    folder = parser.parse_args().folder
    clips, labels = read_manifest(folder / "clips.csv").set_index("path"), pd.read_csv(folder / "phones.csv")
    labels["phone"] = labels["phone"].replace({"pau": "sil", "ax": "ah"}).str.upper()
    counts, failed = [], 0
    for path, truth in labels.groupby("path"):
        clip = read_audio(clips["file"][path])
        times = np.arange(0.005, truth["end"].max(), 0.01)
        try:
            found = phones_at(align(clip.audio, clip.rate, clips["text"][path]), times)
        except InterpError:
            found, failed = None, failed + 1
        counts.append(((found == phones_at(truth, times)).sum(), len(times)))
    agreed, frames = np.array(counts).T
    share = group_bootstrap(lambda rows: agreed[rows].sum() / frames[rows].sum(), np.arange(len(counts)))
    print(json.dumps({"clips": len(counts), "failed": failed, **asdict(share)}))


if __name__ == "__main__":
    main()
