"""A fitted linear reader, and its file."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from safetensors.numpy import save

from interp.errors import InterpError
from interp.files import atomic
from interp.formats import open_tensors

KIND, FORMAT = "reader", 1
_ARRAYS = ("weights", "bias", "pattern", "norms")


@dataclass(frozen=True, eq=False)
class Reader:
    """At each of `layers`, `states @ weights + bias`, in the target's units or as one score a class.

    `weights` and `pattern` are (layers, width, outputs). The pattern is how the states move with the
    target; the weights also cancel whatever else moves. `norms` is each layer's mean state norm, and
    `best` is the layer that is read by default.
    """

    layers: tuple[int, ...]
    weights: np.ndarray = field(repr=False)
    bias: np.ndarray = field(repr=False)
    pattern: np.ndarray = field(repr=False)
    norms: np.ndarray = field(repr=False)
    best: int
    classes: tuple[str, ...] = ()
    meta: dict[str, Any] = field(default_factory=dict)

    def __call__(self, states: ArrayLike, layer: int | None = None) -> np.ndarray:
        """The read of each row of (frames, width) states: a number, or the name of a class."""
        index, states = self.index(layer), np.asarray(states)
        if states.shape[-1] != self.weights.shape[1]:
            raise InterpError(
                f"This reader takes states of width {self.weights.shape[1]}, not {states.shape[-1]}; "
                "use the model that it was fitted on."
            )
        if not np.isfinite(states).all():
            raise InterpError("The states hold NaN or infinity; run the model in float32.")
        read = states @ self.weights[index] + self.bias[index]
        return np.array(self.classes)[read.argmax(axis=-1)] if self.classes else read[..., 0]

    def index(self, layer: int | None = None) -> int:
        """Where a layer lies along the first axis of the arrays."""
        if layer is not None and layer not in self.layers:
            raise InterpError(f"This reader has no layer {layer}; choose from {list(self.layers)}.")
        return self.layers.index(self.best if layer is None else layer)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write a safetensors file."""
        path = Path(path).expanduser()
        if path.exists() and not overwrite:
            raise InterpError(f"{path} exists; choose another name, or pass overwrite=True.")
        about = {"layers": self.layers, "best": self.best, "classes": self.classes, "meta": self.meta}
        header = {"kind": KIND, "format": str(FORMAT), "about": json.dumps(about)}
        arrays = {name: np.ascontiguousarray(getattr(self, name)) for name in _ARRAYS}
        with atomic(path) as scratch:
            scratch.write_bytes(save(arrays, header))

    @classmethod
    def load(cls, path: str | Path) -> "Reader":
        with open_tensors(path, KIND, FORMAT, "give a file that `interp probe` wrote", "np") as file:
            weights, bias, pattern, norms = map(file.get_tensor, _ARRAYS)
            about = json.loads(file.metadata()["about"])
            layers, classes = tuple(about["layers"]), tuple(about["classes"])
            return cls(layers, weights, bias, pattern, norms, about["best"], classes, about["meta"])


def join(readers: Sequence[Reader], best: int) -> Reader:
    """One reader from those of single layers."""
    weights, bias, pattern, norms = (np.concatenate([getattr(r, name) for r in readers]) for name in _ARRAYS)
    layers = tuple(layer for reader in readers for layer in reader.layers)
    return Reader(layers, weights, bias, pattern, norms, best, readers[0].classes)
