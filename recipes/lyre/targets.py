"""Step 1: the neutral melody that Kokoro would give each training sentence. No audio is made.

Usage: python recipes/lyre/targets.py DATA WORK
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from safetensors.numpy import save_file

from interp.files import ASSETS
from interp.models.lyre.kokoro import CUT, TEXT, Kokoro
from interp.models.lyre.tokens import CENTRE_HZ, Melody, spell
from interp.speech.text import split_sentences

SENTENCES = 2500
STYLE_ROW = 48  # Kokoro keeps a style for each sentence length; Lyre's voice is this one
LONGEST_LEAD = 6


def predict(kokoro: Kokoro, predictor: onnxruntime.InferenceSession, symbols: list[int]) -> Melody:
    feed = kokoro.inputs(symbols) | {"speed": np.ones(1, dtype=np.float32)}
    spans, hertz, energy = (output.ravel() for output in predictor.run(None, feed))
    last_tokens = np.cumsum([len(kokoro.ids[symbol]) for symbol in symbols]) - 1
    ends = spans.cumsum().astype(int)[last_tokens]
    starts = np.append(max(ends[0] - LONGEST_LEAD, 0), ends[:-1])
    pitches, energies = [], []
    for start, end in zip(2 * starts, 2 * ends, strict=True):
        voiced = hertz[start:end][hertz[start:end] > 110]
        pitches.append(
            12 * np.log2(np.median(voiced) / CENTRE_HZ) if 2 * len(voiced) >= end - start else np.nan
        )
        energies.append(energy[start:end].mean())
    return Melody(
        np.array(symbols), (ends - starts).astype(float), *np.array([pitches, energies], dtype=float)
    )


def main(data: Path, work: Path) -> None:
    style = np.load(data / "kokoro" / "af_heart.npy").reshape(-1, 256)[[STYLE_ROW]]
    save_file({"style": style}, ASSETS / "lyre-voice.safetensors")
    kokoro = Kokoro()
    predictor = kokoro.part([*TEXT, "speed"], CUT)

    texts = pd.concat([pd.read_csv(data / "text" / f"{name}.csv").text for name in ("tales", "goemotions")])
    texts = pd.concat(
        [texts[:15_000].sample(9000, random_state=0), texts[15_000:].sample(3000, random_state=0)]
    )
    rows = []
    for text in texts.dropna().sample(frac=1, random_state=0):
        sentence = split_sentences(text)[0]
        if len(sentence) <= 110 and (symbols := spell(sentence)):
            rows.append({"text": sentence, **vars(predict(kokoro, predictor, symbols))})
        if len(rows) == SENTENCES:
            break
    work.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(rows).to_parquet(work / "melodies.parquet")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
