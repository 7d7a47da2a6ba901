"""How CREMA-D's training actors change their prosody with emotion: the range that Lyre's styles keep within.

Usage: python recipes/lyre/actors.py DATA
"""

import sys
from pathlib import Path

import pandas as pd

from interp.manifest import read_manifest
from interp.speech.audio import read_audio, speech_spans
from interp.speech.prosody import prosody

SENTENCES = 4


def measure(file: str) -> dict[str, float]:
    clip = read_audio(file)
    spans = speech_spans(clip.audio, clip.rate)
    return prosody(clip) | {"seconds": spans[-1, 1] - spans[0, 0]}


def main(data: Path) -> None:
    rows = read_manifest(data / "cremad" / "clips.csv").query("split == 'train'")
    rows = rows[
        rows.emotion.isin(["neutral", "sad", "happy", "fear"])
        & rows.text.isin(rows.text.unique()[1:][:SENTENCES])
    ]
    index = pd.MultiIndex.from_frame(rows[["emotion", "speaker", "text"]])
    measured = pd.DataFrame(map(measure, rows.file), index=index)
    for emotion in ("sad", "happy", "fear"):
        own, neutral = measured.loc[emotion], measured.loc["neutral"]
        factors = (own / neutral)[["seconds", "pitch_range"]]
        changes = pd.concat([factors, (own - neutral)[["pitch", "loudness"]]], axis=1)
        print(emotion, changes.quantile([0.05, 0.25, 0.5, 0.75, 0.95]).round(2), sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
