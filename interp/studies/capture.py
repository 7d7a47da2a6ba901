"""From recordings, or texts to speak, to a store of states."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import hash as content_hash

from interp.activations.edits import Edit
from interp.activations.frames import describe
from interp.activations.passes import Model, Pass, Take
from interp.activations.pooled import stamp
from interp.activations.store import AUDIO, FORMAT, KIND, Blocks, Store, finish_store, write_shard
from interp.emotions import EMOTIONS
from interp.errors import InterpError
from interp.evaluators.sources import Chunk, Sounds, chunks, clip_table
from interp.files import digest
from interp.manifest import column
from interp.models.encoders import Encoder
from interp.models.loading import load
from interp.models.push import Push
from interp.models.sampling import Sampling
from interp.models.speaker import Speaker
from interp.progress import progress
from interp.runs import open_run
from interp.speech.audio import read_audio
from interp.speech.clip import Clip
from interp.steering.doses import Layers, parse_layers
from interp.steering.sentences import bundled, tidy
from interp.workers import spread

UNIT = 64  # clips; a kill loses at most this many


def capture(
    model: Model | str,
    clips: Sounds | None = None,
    out: str | Path | None = None,
    *,
    texts: str | Sequence[str] | pd.DataFrame | None = None,
    layers: Layers | None = None,
    slot: int | None = None,
    voice: str | None = None,
    steer: Push | None = None,
    seed: int = 0,
    sampling: Sampling | None = None,
    edits: Sequence[Edit] = (),
    int8: bool = False,
    ray: str | bool | None = None,
) -> Store:
    """Store a model's states for `clips`: a manifest, folder, table or Clips. The same call resumes.

    A speaker can instead speak `texts`, which may be a table with `text` and labels; by default, the
    bundled sentences with their `emotion`. Without `out`, the store goes in `runs/`.
    """
    model = load(model) if isinstance(model, str | Path) else model
    table = source_table(model, clips, texts)
    if int8:
        if not isinstance(model, Encoder):
            raise InterpError(f"int8 is for encoders; capture {model.name} without it.")
        model = model.quantised()
    if slot is not None and not isinstance(slot, int):
        raise InterpError("A store keeps one state a frame; give a slot's number, or none for their mean.")
    plan = Pass(model, layer_list(layers) or tuple(range(model.layers + 1)), slot, voice, steer, edits)
    job = _Job(plan, seed, sampling)
    settings = job.settings(table)
    folder = out or Path("runs", f"{Path(model.name).name}-{digest(settings)[:8]}")
    with open_run(folder, KIND, settings) as run, progress("Capturing", len(table)) as advance:
        for left_by_a_kill in run.folder.glob("*/.partial-*"):
            left_by_a_kill.unlink()
        units = {f"{n // UNIT:05d}": table.iloc[n : n + UNIT] for n in range(0, len(table), UNIT)}
        waiting = [
            (run.folder.resolve(), name, part) for name, part in units.items() if run.record(name) is None
        ]
        advance(len(table) - sum(len(part) for *_, part in waiting))
        for name, record in spread(_capture_units, job, waiting, ray, chunk=1):
            run.finish(name, record)
            advance(len(units[name]))
        finish_store(run, _labels(table), [run.record(name) for name in units])
    store = Store(run.folder)
    if store.skipped:
        clip, problem = next(iter(store.skipped.items()))
        warnings.warn(
            f"{len(store.skipped)} of {len(table)} clips gave no frames, such as "
            f"{store.clips['path'][clip]} ({problem})",
            stacklevel=2,
        )
    return store


def layer_list(layers: Layers | None) -> tuple[int, ...]:
    """Layers as users type them, such as `0,6-12:2`, ascending. None gives none."""
    return () if layers is None else tuple(sorted({layer for each in parse_layers(layers) for layer in each}))


def recordings(clips: Sounds) -> pd.DataFrame:
    """A row a clip, all of whose files exist."""
    table = clip_table(clips)
    if absent := [file for file in table["file"] if not isinstance(file, Clip) and not Path(file).is_file()]:
        raise InterpError(
            f"{len(absent)} of the audio files are missing, such as {absent[0]}; mend the paths."
        )
    return table


def source_table(
    model: Model, clips: Sounds | None, texts: str | Sequence[str] | pd.DataFrame | None
) -> pd.DataFrame:
    """A row a clip, checked. There is no `file` column if the clips are yet to be spoken."""
    if clips is not None and texts is not None:
        raise InterpError("Both recordings and texts to speak were given; give one or the other.")
    if clips is not None:
        table = recordings(clips)
    elif not isinstance(model, Speaker):
        raise InterpError(f"{model.name} only listens; give it a manifest or a folder of audio.")
    elif isinstance(texts, pd.DataFrame):
        table = texts.drop(columns=["file", "path"], errors="ignore").reset_index(drop=True)
    elif texts is None:
        table = pd.DataFrame(
            [(text, name) for name in EMOTIONS for text in bundled(name)], columns=["text", "emotion"]
        )
    else:
        table = pd.DataFrame({"text": tidy(texts)})
    if isinstance(model, Speaker):
        if table.empty or column(table, "text").isna().any():
            raise InterpError(f"{model.name} needs the words of every clip; fill in the text column.")
        model.check_texts(table["text"].unique().tolist())
    return table


def summary(store: Store) -> pd.DataFrame:
    """One row that says what a store holds."""
    row = {
        "store": str(store.folder),
        "clips": len(store.clips) - len(store.skipped),
        "skipped": len(store.skipped),
        "cut_off": len(store.cut_off),
        "frames": len(store),
        "speech_frames": int(store.frames["speech"].sum()),
        "layers": len(store.layers),
        "width": store.width,
        "megabytes": round(sum(path.stat().st_size for path in store.folder.glob("states/*.npy")) / 1e6),
    }
    result = pd.DataFrame([row])
    result.attrs = dict(store.meta)
    return result


def _capture_units(job: "_Job", units: Sequence[tuple[Path, str, pd.DataFrame]]) -> Iterator[tuple[str, Any]]:
    for folder, name, part in units:
        yield name, job.run(folder, name, part)


@dataclass(frozen=True)
class _Job:
    plan: Pass
    seed: int
    sampling: Sampling | None

    def settings(self, table: pd.DataFrame) -> dict[str, Any]:
        """All that the states depend on. Labels are not among it, so they can be mended at no cost."""
        plan, model = self.plan, self.plan.model
        sources = [stamp(file) for file in table.get("file", ())]
        found = model.meta | {
            "store_format": FORMAT,
            "layers": plan.layers,
            "depth": model.layers,
            "width": model.width,
        }
        if isinstance(model, Speaker):
            sources += list(table["text"])
            found |= {
                "fingerprint": model.fingerprint,
                "voice": model.check_voice(plan.voice),
                "slot": plan.slot,
            }
            if "file" not in table:
                found |= {"seeds": [self.seed], "sampling": asdict(self.sampling or model.sampling)}
        if plan.steer:
            found["steer"] = digest(
                [{str(n): v.tolist() for n, v in plan.steer.vectors.items()}, plan.steer.curve]
            )
        if plan.edits:
            found["edits"] = content_hash([_plain(edit) for edit in plan.edits])
        return found | {"clips": digest(sources)}

    def run(self, folder: Path, unit: str, table: pd.DataFrame) -> dict[str, Any]:
        """Write the shards of some rows of the table, and return the unit's record."""
        record: dict[str, Any] = {"shards": {}, "skipped": {}, "cut_off": []}
        if "file" not in table and isinstance(model := self.plan.model, Speaker):
            texts, plan = list(table["text"]), self.plan
            spoken = model.speak(
                texts, steer=plan.steer, seed=self.seed, voice=plan.voice, sampling=self.sampling
            )
            table = table.assign(file=spoken)
        for number, file in table["file"].items():
            if isinstance(file, Clip):
                file.save(folder / _audio_file(number))
                record["cut_off"] += [number] * (file.stop == "length")
        for part, chunk in enumerate(chunks(table)):
            takes = dict(self._takes(chunk, table["file"], record["skipped"]))
            if takes:
                record["shards"][f"{unit}-{part:02d}"] = self._write(folder, f"{unit}-{part:02d}", takes)
        return record

    def _takes(self, chunk: Chunk, files: pd.Series, skipped: dict[str, str]) -> Iterator[tuple[int, Take]]:
        for row, clip, problem in zip(chunk.rows, chunk.clips, chunk.problems, strict=True):
            number, file = files.index[row], files.iloc[row]
            if problem == "noise":  # a judge has nothing to say of it, but a model still has states for it
                clip = file if isinstance(file, Clip) else replace(read_audio(file), text=clip.text)
                problem = None
            if problem is None:
                try:
                    yield number, self.plan.take(clip)
                except InterpError as error:  # such as a recording that does not fit its text
                    problem = str(error)
            if problem is not None:
                skipped[str(number)] = problem

    def _write(self, folder: Path, shard: str, takes: dict[int, Take]) -> int:
        described = {number: describe(take.clip, take.times) for number, take in takes.items()}
        frames = pd.concat(described, names=["clip", None]).reset_index(level=0)
        firsts = np.cumsum([0, *(len(take.times) for take in takes.values())]).tolist()

        def blocks() -> Blocks:
            for piece in self.plan.pieces(list(takes.values())):
                yield firsts[piece.take] + piece.first, piece.states[:, :, 0]

        write_shard(folder, shard, frames, len(self.plan.layers), self.plan.model.width, blocks)
        return len(frames)


def _plain(edit: Edit) -> object:
    """An edit's contents. A tensor's pickle holds its address, so it would never match its twin's."""
    fields = {
        name: value.tolist() if hasattr(value, "tolist") else value for name, value in vars(edit).items()
    }
    return type(edit).__name__, fields


def _audio_file(clip: int) -> str:
    return f"{AUDIO}/{clip:06d}.wav"


def _labels(table: pd.DataFrame) -> pd.DataFrame:
    """The table as it is stored: clips that were in memory now have a file inside the store."""
    given = table.get("file", [None] * len(table))
    files = [
        str(Path(f).resolve()) if isinstance(f, str | Path) else _audio_file(n) for n, f in enumerate(given)
    ]
    return table.assign(path=table["path"].astype(str) if "path" in table else files, file=files)
