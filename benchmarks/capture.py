"""Time capture beside a plain float32 transformers loop, and compare the R² that their states give.

Both sides read the audio files and write every layer to disk. Capture also measures pitch and loudness.
Loading the model is left out of both. R² is that of a manifest column, with the same frames and folds.
"""

import argparse
import json
import platform
import tempfile
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers

import interp
from interp.manifest import read_manifest
from interp.probes import fit_reader
from interp.speech.audio import RATE, read_audio, resample
from interp.studies.questions import Question


@torch.inference_mode()
def plain(model: Any, extractor: Any, files: list[str], out: Path) -> None:
    for number, file in enumerate(files):
        clip = read_audio(file)
        inputs = extractor(resample(clip.audio, clip.rate, RATE), sampling_rate=RATE, return_tensors="pt")
        states = model(inputs.input_values.to(model.device), output_hidden_states=True).hidden_states
        np.save(out / f"{number}.npy", torch.cat(states).cpu().numpy())


def compare(options: argparse.Namespace, table: pd.DataFrame, out: Path) -> list[dict[str, Any]]:
    files, seconds, stores = list(table["file"]), {}, {}
    for way in options.ways:
        encoder = interp.load(options.model, options.device, "float32" if way == "int8" else way)
        encoder = encoder.quantised() if way == "int8" else encoder
        interp.read_states(encoder, files[0])
        start = perf_counter()
        stores[way] = interp.capture(encoder, table, out / way)
        seconds[way] = perf_counter() - start

    folder = encoder.checkpoint.folder
    model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32).to(encoder.device).eval()
    extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)
    plain(model, extractor, files[:1], out)
    start = perf_counter()
    plain(model, extractor, files, out)
    peer = perf_counter() - start

    store = stores[options.ways[0]]
    found, layers = Question(options.target).label(store), store.layers[::2]

    def r2(states: Any) -> float:
        return fit_reader(states, found.values, found.groups, clips=found.clips, shuffles=0).r2

    saved = [np.load(out / f"{number}.npy", mmap_mode="r") for number in store.frames["clip"].unique()]
    expected = np.array([r2(np.concatenate([clip[layer] for clip in saved])[found.rows]) for layer in layers])
    audio = sum(read_audio(file).seconds for file in files)
    rows = [{"way": "transformers", "real_time": audio / peer, "ratio": 1.0, "best_r2": expected.max()}]
    for way, store in stores.items():
        got = np.array([r2(store.layer(layer, found.rows)) for layer in layers])
        row = {
            "way": way,
            "real_time": audio / seconds[way],
            "ratio": peer / seconds[way],
            "best_r2": got.max(),
        }
        rows.append(row | {"largest_r2_gap": np.abs(got - expected).max()})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest")
    parser.add_argument("--model", default="facebook/wav2vec2-base-960h", help="of the wav2vec2 family")
    parser.add_argument("--clips", type=int, default=160)
    parser.add_argument("--target", default="intensity")
    parser.add_argument(
        "--ways", nargs="+", choices=["float32", "bfloat16", "int8"], default=["float32", "int8"]
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    table = read_manifest(options.manifest).sample(frac=1, random_state=0).head(options.clips)
    with tempfile.TemporaryDirectory() as scratch:
        rows = compare(options, table, Path(scratch))
    if options.json:
        meta = {
            "model": options.model,
            "clips": len(table),
            "target": options.target,
            "device": options.device,
        }
        meta |= {"machine": platform.machine(), "threads": torch.get_num_threads()}
        meta |= {"torch": torch.__version__, "transformers": transformers.__version__}
        print(json.dumps({"meta": meta, "rows": rows}))
    else:
        print(pd.DataFrame(rows).to_string(index=False, float_format="{:.4f}".format, na_rep=""))


if __name__ == "__main__":
    main()
