"""A cache of small arrays for each of many items, such as a clip's pooled states or a text's embedding.

Each item is computed once, whatever table it next comes in. A kill loses at most one part.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from interp.errors import InterpError
from interp.files import atomic, cache_path, digest
from interp.progress import progress

FORMAT = 1
Item = TypeVar("Item")


class Rows:
    """The rows that one computation gave. `made_by` is all that they depend on besides the item."""

    def __init__(self, kind: str, made_by: object) -> None:
        self.key = digest([FORMAT, kind, made_by])
        self.folder = cache_path(kind, self.key)

    def fill(
        self,
        items: Mapping[str, Item],
        compute: Callable[[list[Item]], Mapping[str, np.ndarray]],
        label: str,
        part: int = 64,
    ) -> None:
        """Compute the items whose keys are not there yet, in order. Each named array has a row an item."""
        known = {key for _, keys in self._parts() for key in keys}
        waiting = [key for key in items if key not in known]
        with progress(label, len(waiting)) as advance:
            for start in range(0, len(waiting), part):
                keys = waiting[start : start + part]
                arrays = compute([items[key] for key in keys])
                with atomic(self.folder / f"{digest(keys)}.safetensors") as scratch:
                    header = {"format": str(FORMAT), "keys": json.dumps(keys)}
                    save_file({name: np.ascontiguousarray(a) for name, a in arrays.items()}, scratch, header)
                advance(len(keys))

    def read(self, keys: Sequence[str], name: str) -> np.ndarray:
        """One named array, with a row for each key."""
        wanted: dict[str, list[int]] = {}
        for place, key in enumerate(keys):
            wanted.setdefault(key, []).append(place)
        found = np.zeros(0)
        for file, stored in self._parts():
            pairs = [(place, row) for row, key in enumerate(stored) for place in wanted.pop(key, ())]
            if pairs:
                array, (places, rows) = file.get_tensor(name), np.transpose(pairs)
                if not len(found):
                    found = np.empty((len(keys), *array.shape[1:]), array.dtype)
                found[places] = array[rows]
        if wanted:
            raise InterpError(f"Files in {self.folder} went missing during the run; run it again.")
        return found

    def _parts(self) -> Iterator[tuple[Any, list[str]]]:
        """A damaged part counts as absent, so its items are computed again."""
        for path in sorted(Path(self.folder).glob("[!.]*.safetensors")):
            try:
                file = safe_open(path, "np")
                keys = json.loads(file.metadata()["keys"])
            except (SafetensorError, TypeError, KeyError, ValueError):
                continue
            yield file, keys
