"""Using a fitted reader: along a new clip, and as a direction to steer in."""

from pathlib import Path

import pandas as pd
import torch

from interp.activations.frames import describe
from interp.activations.passes import Model, read_states
from interp.errors import InterpError
from interp.models.push import Push
from interp.probes.reader import Reader
from interp.speech.audio import read_audio
from interp.speech.clip import Clip
from interp.steering.direction import Direction


def running_read(
    reader: Reader | str | Path,
    model: Model,
    clip: Clip | str | Path,
    *,
    layer: int | None = None,
    steer: Push | None = None,
) -> pd.DataFrame:
    """A row a frame, with its `start`, `end`, `speech`, `pitch`, `loudness` and the reader's `read`.

    The layer is the reader's best unless one is given. For a steered clip, give the same `steer` again.
    """
    reader = reader if isinstance(reader, Reader) else Reader.load(reader)
    layer, meta = reader.layers[reader.index(layer)], reader.meta
    key = "fingerprint" if "fingerprint" in meta else "revision"
    if key in meta and meta[key] != getattr(model, key, None):
        raise InterpError(
            f"This reader was fitted on other weights ({meta['model']}); fit one for {model.name}."
        )
    clip = clip if isinstance(clip, Clip) else read_audio(clip)
    voice = None if clip.model == model.name else meta.get("voice")
    found = read_states(model, clip, layer, slot=meta.get("slot"), voice=voice, steer=steer)
    result = describe(clip, found.times).assign(read=reader(found.states[layer], layer))
    result.attrs = meta | {"layer": layer}
    return result


def reader_direction(
    reader: Reader | str | Path, label: str | None = None, *, along: str = "pattern"
) -> Direction:
    """The direction in which the read rises or, for a reader of classes, that of the class `label`.

    `pattern` is how the states differ where the target is higher. `weights` is the reader itself, which
    changes the read most for its length, but by a route that the model may not use.
    """
    reader = reader if isinstance(reader, Reader) else Reader.load(reader)
    if along not in ("pattern", "weights"):
        raise InterpError(f"A reader has no '{along}'; choose pattern or weights.")
    if label not in (reader.classes or [None]):
        remedy = (
            f"name one of {', '.join(reader.classes)}"
            if reader.classes
            else "it reads a number, so name none"
        )
        raise InterpError(f"This reader has no class {label!r}; {remedy}.")
    source = getattr(reader, along)[:, :, reader.classes.index(label) if label else 0]
    count = reader.meta.get("depth", max(reader.layers)) + 1
    vectors, norms = torch.zeros(count, source.shape[1]), torch.zeros(count)
    vectors[list(reader.layers)] = torch.tensor(source, dtype=torch.float32)
    norms[list(reader.layers)] = torch.tensor(reader.norms, dtype=torch.float32)
    made = {
        key: reader.meta[key] for key in ("model", "revision", "fingerprint", "voice") if key in reader.meta
    }
    name = label or reader.meta.get("target", "reader").removeprefix("judge_")
    return Direction(vectors, norms, made | {"emotion": name, "source": f"reader {along}"})
