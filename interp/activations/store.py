"""States on disk, in shards that NumPy and pandas can read without this package.

run.json               the header: format, model, layers and all else that made the states
clips.parquet          row n has the labels of clip n
states/<shard>.npy     (layers, frames, width), float16 or, where that would not hold them, float32
frames/<shard>.parquet a row a frame: clip, start, end, speech, pitch, loudness
spoken/                clips that had no file of their own
units/                 which shards are whole
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.lib.format import open_memmap
from torch import Tensor

from interp.errors import InterpError
from interp.files import atomic
from interp.formats import check_version, reading
from interp.runs import Run, read_header

KIND, FORMAT = "capture", 1
CLIPS, INDEX, AUDIO = "clips.parquet", "index", "spoken"
_REMEDY = "capture again into a new folder"

# (first row in the shard, states of shape (layers, rows, width))
Blocks = Iterable[tuple[int, Tensor]]


class Store:
    """A finished capture. Opening one reads no states."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        self.meta = read_header(self.folder, KIND)
        check_version(folder, self.meta["store_format"], FORMAT)
        if (index := Run(self.folder).record(INDEX)) is None:
            raise InterpError(
                f"The capture in {folder} is unfinished; run the same command again to resume it."
            )
        self.layers: list[int] = self.meta["layers"]
        self.width: int = self.meta["width"]
        self.shards: dict[str, int] = index["shards"]
        self.skipped = {int(clip): problem for clip, problem in index["skipped"].items()}
        self.cut_off: list[int] = index["cut_off"]

    def __repr__(self) -> str:
        return (
            f"<store of {self.meta['model']}: {len(self):,} frames, {len(self.layers)} layers, {self.folder}>"
        )

    def __len__(self) -> int:
        return sum(self.shards.values())

    @cached_property
    def clips(self) -> pd.DataFrame:
        """A row a clip, with its labels and its audio `file`."""
        table = self._table(CLIPS)
        return table.assign(file=[str(self.folder / file) for file in table["file"]])

    @cached_property
    def frames(self) -> pd.DataFrame:
        """A row a frame, in the order of the states."""
        return pd.concat(map(self.shard_frames, self.shards), ignore_index=True)

    def shard_frames(self, shard: str) -> pd.DataFrame:
        return self._table(f"frames/{shard}.parquet")

    def layer(self, layer: int, rows: np.ndarray | None = None) -> "Layer":
        """A (frames, width) view of one layer, of all frames or of some. Index it to read."""
        if layer not in self.layers:
            raise InterpError(
                f"{self.folder} has no layer {layer}; choose from {self.layers}, or capture it."
            )
        every = np.arange(len(self))
        return Layer(self, self.layers.index(layer), every if rows is None else every[rows])

    def shard_states(self, shard: str) -> np.ndarray:
        path = self.folder / "states" / f"{shard}.npy"
        with reading(path, "this store's states", _REMEDY):
            states = np.load(path, mmap_mode="r")
            if states.shape != (len(self.layers), self.shards[shard], self.width):
                raise ValueError(states.shape)
        return states

    def _table(self, name: str) -> pd.DataFrame:
        with reading(self.folder / name, "a table", _REMEDY):
            return pd.read_parquet(self.folder / name)


class Layer:
    """Reads rows as float32. A shard is mapped only while it is read, so its pages never pile up."""

    def __init__(self, store: Store, index: int, rows: np.ndarray) -> None:
        self._store, self._index, self._rows = store, index, rows
        self._names, self._edges = list(store.shards), np.cumsum([0, *store.shards.values()])
        self.shape = (len(rows), store.width)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: Any) -> np.ndarray:
        wanted = self._rows[rows]
        found = np.empty((wanted.size, self.shape[1]), np.float32)
        shards = np.searchsorted(self._edges, wanted.ravel(), side="right") - 1
        for shard in np.unique(shards):
            here, states = shards == shard, self._store.shard_states(self._names[shard])
            part = np.asarray(states[self._index, wanted.ravel()[here] - self._edges[shard]])
            found[here] = torch.from_numpy(part).float().numpy()  # several times as fast as NumPy's cast
        return found.reshape(*wanted.shape, self.shape[1])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


def write_shard(
    folder: Path, shard: str, frames: pd.DataFrame, layers: int, width: int, blocks: Callable[[], Blocks]
) -> None:
    """Write states as they come. If float16 can't hold them, `blocks` is run again for float32."""
    with atomic(folder / "states" / f"{shard}.npy") as scratch:
        if not _write_states(scratch, (layers, len(frames), width), blocks(), half=True):
            _write_states(scratch, (layers, len(frames), width), blocks(), half=False)
    write_table(folder / "frames" / f"{shard}.parquet", frames)


def _write_states(path: Path, shape: tuple[int, int, int], blocks: Blocks, half: bool) -> bool:
    array = open_memmap(path, "w+", np.float16 if half else np.float32, shape)
    with path.open("r+b") as file:
        for first, states in blocks:
            peaks = torch.maximum(states.amax(dim=(1, 2)), -states.amin(dim=(1, 2)))
            if not peaks.isfinite().all():
                raise InterpError(
                    "The model's states are NaN or infinite; check its weights, or use float32."
                )
            if half and not ((peaks > 1e-2) & (peaks < 6e4)).all():
                return False
            for layer, rows in enumerate((states.half() if half else states).contiguous().cpu().numpy()):
                file.seek(array.offset + (layer * shape[1] + first) * shape[2] * array.itemsize)
                file.write(rows)
    return True


def write_table(path: Path, table: pd.DataFrame) -> None:
    with atomic(path) as scratch:
        table.to_parquet(scratch, index=False)


def finish_store(run: Run, clips: pd.DataFrame, units: Sequence[dict[str, Any]]) -> None:
    """Make the store readable, from the records of all its units."""
    index: dict[str, Any] = {
        key: {k: v for unit in units for k, v in unit[key].items()} for key in ("shards", "skipped")
    }
    if not index["shards"]:
        first = next(iter(index["skipped"].values()))
        raise InterpError(f"No clip gave any frames (the first: {first}); check the clips.")
    write_table(run.folder / CLIPS, clips)
    run.finish(INDEX, index | {"cut_off": [clip for unit in units for clip in unit["cut_off"]]})
