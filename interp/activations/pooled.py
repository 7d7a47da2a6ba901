"""Each clip's mean state at seven relative depths of an encoder, computed once and kept in the cache."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import hash as content_hash

from interp.activations.passes import Pass
from interp.activations.rows import Rows
from interp.errors import InterpError
from interp.evaluators.sources import chunks
from interp.files import digest
from interp.models.encoders import Encoder
from interp.speech.audio import read_audio
from interp.speech.clip import Clip

DEPTHS = 7


def stamp(file: str | Clip) -> object:
    """What tells a clip from any other, and from itself once changed."""
    if isinstance(file, Clip):
        return content_hash([file.audio, file.rate, file.tokens])
    stat = Path(file).stat()
    return [str(Path(file).resolve()), stat.st_size, stat.st_mtime_ns]


def clip_key(file: str | Clip) -> str:
    return digest(stamp(file))


def layer_at(depth: int, layers: int) -> int:
    """The layer that lies `depth` sevenths of the way through `layers` blocks."""
    if depth not in range(1, DEPTHS + 1):
        raise InterpError(f"There is no depth {depth}; choose from 1 to {DEPTHS}, which is the last layer.")
    return max(1, round(depth * layers / DEPTHS))


class Pooled:
    """An encoder's states, averaged over all of a clip's frames."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self.layers = tuple(sorted({layer_at(depth, encoder.layers) for depth in range(1, DEPTHS + 1)}))
        self.rows = Rows("pooled", [encoder.meta, self.layers])

    def fill(self, files: Sequence[str | Clip]) -> None:
        """Batches are made in one order whatever that of `files`, as a batch moves the last digits."""
        items = dict(sorted({clip_key(file): file for file in files}.items()))
        self.rows.fill(items, self._compute, f"Listening with {Path(self.encoder.name).name}")

    def seconds(self, keys: Sequence[str]) -> np.ndarray:
        """Each clip's length; NaN for one that is silent, unreadable or shorter than a frame."""
        return self.rows.read(keys, "seconds")

    def states(self, keys: Sequence[str], depth: int) -> np.ndarray:
        """(clips, width)."""
        return self.rows.read(keys, str(layer_at(depth, self.encoder.layers)))

    def _compute(self, files: list[str | Clip]) -> dict[str, np.ndarray]:
        plan, seconds = Pass(self.encoder, self.layers), np.full(len(files), np.nan)
        means = np.zeros((len(self.layers), len(files), self.encoder.width), np.float32)
        for chunk in chunks(pd.DataFrame({"file": files})):
            rows, takes = [], []
            for row, clip, problem in zip(chunk.rows, chunk.clips, chunk.problems, strict=True):
                if problem == "noise":  # to a judge; an encoder still has states for it
                    clip = file if isinstance(file := files[row], Clip) else read_audio(file)
                try:
                    takes.append(plan.take(clip))
                except InterpError:  # it has no frame
                    continue
                rows.append(row)
                seconds[row] = clip.seconds
            for piece in plan.pieces(takes):
                total = piece.states[:, :, 0].sum(dim=1).cpu().numpy()
                means[:, rows[piece.take]] += total / len(takes[piece.take].times)
        if not np.isfinite(means).all():
            raise InterpError("The model's states are NaN or infinite; check its weights, or use float32.")
        return {"seconds": seconds} | dict(zip(map(str, self.layers), means, strict=True))
