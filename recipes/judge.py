"""Rebuild the bundled judge: python recipes/judge.py DATA OUT.safetensors

DATA holds the folders cremad, emodb and librispeech, each with a manifest named clips.csv. docs/judges.md
describes their columns.
"""

import argparse
from pathlib import Path

import pandas as pd

from interp.evaluators.fitting import fit_judge
from interp.manifest import read_manifest
from interp.report.judging import print_fit


def training_clips(data: Path) -> pd.DataFrame:
    """Acted emotion in English and German, and ordinary read speech as more ways to be neutral."""
    cremad, emodb, books = (
        read_manifest(data / name / "clips.csv") for name in ("cremad", "emodb", "librispeech")
    )
    books = books[(books["split"] == "train") & books["text"].str.split().str.len().between(5, 16)]
    corpora = {
        "emodb": emodb[emodb["emotion"] != "bored"],
        "librispeech": books.groupby("speaker").head(20).assign(emotion="neutral"),
        "cremad": cremad[cremad["split"] == "train"],
    }
    return pd.concat([table.assign(speaker=name + table["speaker"]) for name, table in corpora.items()])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    print_fit(fit_judge(training_clips(arguments.data), arguments.out))
