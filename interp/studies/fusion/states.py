"""The frozen encoder's states for each clip of a corpus: from a store, or computed each time."""

import shutil
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor

from interp.activations.passes import Pass, chosen_layers
from interp.activations.pooled import stamp
from interp.activations.store import Store
from interp.errors import InterpError
from interp.files import digest
from interp.models.encoders import Encoder
from interp.speech.audio import read_audio
from interp.studies.capture import capture

_SPARE_BYTES = 2e9  # what a store must leave free


@dataclass(frozen=True, eq=False)
class States:
    """`clips` are numbered from 0. Their store is made inside `stores` on first use, if there is room."""

    encoder: Encoder
    clips: pd.DataFrame
    stores: Path | None

    def read(self, rows: Sequence[int]) -> Tensor:
        """(layers, frames, width) in float32 on the encoder's device, clip after clip."""
        parts = self._computed(rows) if self.stored is None else [self.stored.read(row) for row in rows]
        sizes = [part.shape[1] for part in parts]
        found = torch.empty(len(parts[0]), sum(sizes), self.encoder.width, device=self.encoder.device)
        for place, part in zip(found.split(sizes, dim=1), parts, strict=True):
            place.copy_(part.to(found.device))
        return found

    @cached_property
    def stored(self) -> "_Stored | None":
        if self.stores is None:
            return None
        folder = self.stores / digest([self.encoder.meta, [stamp(file) for file in self.clips["file"]]])
        self.stores.mkdir(parents=True, exist_ok=True)
        whole = 2 * int(self.clips["frames"].sum()) * (self.encoder.layers + 1) * self.encoder.width
        needed = whole - sum(path.stat().st_size for path in folder.glob("states/[!.]*.npy"))
        if needed > 0 and needed + _SPARE_BYTES > (free := shutil.disk_usage(self.stores).free):
            warnings.warn(
                f"The states take {needed / 1e9:.1f} GB and {self.stores} has {free / 1e9:.1f} GB free, "
                "so they are computed anew each time, which is slower; give --states on a larger disk.",
                stacklevel=2,
            )
            return None
        store = capture(self.encoder, self.clips[["path", "file"]], folder)
        if store.skipped:
            raise InterpError(f"Audio files changed during the run; delete {folder} and run it again.")
        return _Stored(store)

    def _computed(self, rows: Sequence[int]) -> list[Tensor]:
        plan = Pass(self.encoder, chosen_layers(self.encoder, None))
        takes = [plan.take(read_audio(self.clips["file"][row])) for row in rows]
        pieces = sorted(plan.pieces(takes), key=lambda piece: (piece.take, piece.first))
        return [piece.states[:, :, 0] for piece in pieces]


class _Stored:
    """A store, read by the clip."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.places = {
            clip: (shard, slice(rows[0], rows[-1] + 1))
            for shard in store.shards
            for clip, rows in store.shard_frames(shard).groupby("clip").indices.items()
        }

    def read(self, clip: int) -> Tensor:
        shard, frames = self.places[clip]
        return torch.from_numpy(self.store.shard_states(shard)[:, frames].copy())
