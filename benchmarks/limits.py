"""Time and memory of each job at a usual size and at ten times that, each in a fresh process."""

import argparse
import json
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import interp
from interp.manifest import read_manifest
from interp.speech.audio import RATE, read_audio, resample
from interp.speech.clip import Clip

Job = Callable[[], object]


def recording(seconds: int, manifest: str, folder: Path) -> Path:
    """A manifest of one file: the manifest's first clips joined, with their text."""
    parts, texts = [], []
    for row in read_manifest(manifest).itertuples():
        clip = read_audio(row.file)
        parts.append(resample(clip.audio, clip.rate, RATE))
        texts.append(row.text)
        if sum(map(len, parts)) >= seconds * RATE:
            break
    Clip(np.concatenate(parts)[: seconds * RATE], RATE).save(folder / "long.wav")
    (folder / "long.jsonl").write_text(json.dumps({"path": "long.wav", "text": " ".join(texts)}))
    return folder / "long.jsonl"


def manifest_rows(size: int, manifest: str, folder: Path) -> Job:
    with (folder / "clips.csv").open("w") as file:
        file.write("path,text,speaker,emotion,intensity\n")
        file.writelines(f"audio/{n}.wav,The bus leaves.,{n % 90:03},sad,0.{n}\n" for n in range(size))
    return lambda: read_manifest(folder / "clips.csv")


def score_seconds(size: int, manifest: str, folder: Path) -> Job:
    long = recording(size, manifest, folder)
    return lambda: interp.score(long)


def score_clips(size: int, manifest: str, folder: Path) -> Job:
    long = read_audio(recording(3 * size, manifest, folder).with_suffix(".wav"))
    for number, part in enumerate(np.split(long.audio, size)):
        Clip(part, RATE).save(folder / "clips" / f"{number}.wav")
    return lambda: interp.score(folder / "clips")


def capture_seconds(size: int, manifest: str, folder: Path) -> Job:
    long = recording(size, manifest, folder)
    return lambda: interp.capture("wav2vec2-base-960h", long, folder / "store")


def speak_characters(size: int, manifest: str, folder: Path) -> Job:
    from interp.steering.sentences import bundled

    text = " ".join(bundled("test") + bundled("flat"))[:size]
    return lambda: interp.load("lyre").speak(text)


def plan_clips(size: int, manifest: str, folder: Path) -> Job:
    """Ten sentences, each unsteered and at 33 doses with two controls, make 1,000 clips a seed."""
    texts, seeds = [f"Room {letter} is free." for letter in "ABCDEFGHIJ"], range(max(1, size // 1000))
    return lambda: interp.sweep("lyre", layers="10-20", texts=texts, seeds=seeds, out=folder, dry_run=True)


USUAL = {
    manifest_rows: 10_000,
    score_seconds: 30,
    score_clips: 10,
    capture_seconds: 30,
    speak_characters: 100,
    plan_clips: 2_000,
}


def measure(prepare: Callable[[int, str, Path], Job], size: int, manifest: str) -> dict[str, object]:
    """Imports and model loading count, as they do for a user."""
    with tempfile.TemporaryDirectory() as folder:
        job = prepare(size, manifest, Path(folder))
        start = time.process_time()
        job()
        seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # Linux counts in KiB
    return {"job": prepare.__name__, "size": size, "cpu_seconds": round(seconds, 1), "gb": round(peak, 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", help="five minutes or more of English speech, with its text")
    parser.add_argument("--only", nargs="+", choices=[prepare.__name__ for prepare in USUAL])
    parser.add_argument("--json", action="store_true")
    given = parser.parse_args()
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for prepare, usual in USUAL.items():
            for size in (usual, 10 * usual) if not given.only or prepare.__name__ in given.only else ():
                row = pool.submit(measure, prepare, size, given.manifest).result()
                print(json.dumps(row) if given.json else "\t".join(map(str, row.values())), flush=True)


if __name__ == "__main__":
    main()
