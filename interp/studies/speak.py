"""The steps of `steer` alone: speaking into WAV files, and saving a direction."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from interp.errors import InterpError
from interp.models.sampling import Sampling
from interp.models.speaker import Speaker
from interp.speech.audio import SUFFIXES
from interp.steering.direction import check_replaceable, check_scales
from interp.steering.finding import find_direction
from interp.steering.targets import Target


def speak_to_files(
    speaker: Speaker,
    texts: Sequence[str],
    out: Path | None,
    emotion: str | None,
    layer: int,
    scale: float,
    voice: str | None,
    seed: int,
    sampling: Sampling,
    batch_size: int | None,
) -> pd.DataFrame:
    """Write `out` if it is a .wav name, else the next free numbers in that folder. Nothing is overwritten."""
    voice = speaker.check_voice(voice)
    paths = _free_paths((out or Path("runs", "speech")).expanduser(), len(texts))
    speaker.check_texts(texts)
    push, meta = None, speaker.meta | {"voice": voice, "seeds": [seed], "sampling": vars(sampling)}
    if emotion is not None:
        speaker.check_layer(layer)
        check_scales([scale])
        push = Target(emotion, speaker, sampling).direction(voice).at(layer, scale)
        meta |= {"emotion": emotion, "layer": layer, "scale": scale}
    clips = speaker.speak(texts, steer=push, seed=seed, voice=voice, sampling=sampling, batch_size=batch_size)
    if all(clip.stop == "empty" for clip in clips):
        raise InterpError(
            f"{speaker.name} wrote no audio frames; check its weights, and keep the grammar on."
        )
    for clip, path in zip(clips, paths, strict=True):
        clip.save(path)
    keys = "seconds", "stop", "invalid_frames", "text"
    result = pd.DataFrame([{key: getattr(clip, key) for key in keys} for clip in clips])
    result.insert(0, "path", list(map(str, paths)))
    result.attrs = meta
    return result


def save_direction(
    speaker: Speaker,
    emotion: str,
    out: Path | None,
    texts: Sequence[str] | None,
    voice: str | None,
    seed: int,
    sampling: Sampling,
    recordings: Path | None,
    sets: int | None,
) -> pd.DataFrame:
    """Write the direction's file, and return its length at each layer."""
    out = (out or Path(f"{emotion}.safetensors")).expanduser()
    if out.suffix != ".safetensors":
        raise InterpError(f"A direction is a .safetensors file; name it {out.stem}.safetensors.")
    check_replaceable(out)
    direction = find_direction(
        speaker,
        emotion,
        texts=texts,
        voice=voice,
        seed=seed,
        sampling=sampling,
        recordings=recordings,
        sets=sets,
    )
    direction.save(out)
    lengths = direction.vectors.norm(dim=1)
    columns = {"length": lengths, "norm": direction.norms, "natural_scale": lengths / direction.norms}
    result = pd.DataFrame({name: column.numpy() for name, column in columns.items()}, dtype=float)
    result = result.rename_axis("layer").reset_index()
    result.attrs = direction.meta | {"out": str(out)}
    return result


def _free_paths(out: Path, count: int) -> list[Path]:
    if out.suffix.lower() in set(SUFFIXES) - {".wav"}:
        raise InterpError(f"Speech is saved as WAV; name it {out.stem}.wav.")
    if out.suffix.lower() == ".wav" and count > 1:
        raise InterpError(f"{count} texts make {count} files; give --out a folder.")
    if out.is_file():
        raise InterpError(f"{out} exists; delete it, or choose another name.")
    if out.suffix.lower() == ".wav":
        return [out]
    first = 1 + max((int(path.stem) for path in out.glob("*.wav") if path.stem.isdecimal()), default=0)
    return [out / f"{number:03}.wav" for number in range(first, first + count)]
