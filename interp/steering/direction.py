"""A direction in a model's states, and the doses made from it."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor

from interp.errors import InterpError
from interp.files import atomic, digest
from interp.formats import open_tensors
from interp.models.push import Push

KIND, FORMAT = "direction", 1
LARGEST_SCALE = 100.0


@dataclass(frozen=True, eq=False)
class Direction:
    """`vectors` (layers + 1, width), with the mean state norm at each layer, which a scale is a share of.

    `meta` says what made it: `emotion`, `model`, `revision`, `fingerprint`, `voice`, `source` and more.
    """

    vectors: Tensor = field(repr=False)
    norms: Tensor = field(repr=False)
    meta: dict[str, Any]

    @property
    def name(self) -> str:
        return str(self.meta.get("emotion", "direction"))

    @property
    def identity(self) -> str:
        return digest([self.vectors.tolist(), self.norms.tolist()])

    def at(self, layer: int | Sequence[int], scale: float | Sequence[float]) -> Push:
        """The dose `scale x norm x unit direction`, at one layer or at each of several.

        Several scales make a dose that changes over the clip: `[0, 0.5]` rises from nothing to 0.5.
        """
        scales = np.atleast_1d(scale).astype(float).tolist()
        check_scales(scales)
        vectors = {}
        for each in np.atleast_1d(layer).tolist():
            if not isinstance(each, int) or each not in range(len(self.vectors)):
                raise InterpError(f"There is no layer {each}; choose from 0 to {len(self.vectors) - 1}.")
            if not self.vectors[each].any():
                raise InterpError(f"The {self.name} direction is zero at layer {each}; choose another layer.")
            vectors[each] = self.norms[each] * self.vectors[each] / self.vectors[each].norm()
        made_for = (self.meta["model"], self.meta["fingerprint"]) if "fingerprint" in self.meta else None
        if len(scales) > 1:
            return Push(vectors, tuple(scales), made_for)
        return Push({each: scales[0] * vector for each, vector in vectors.items()}, made_for=made_for)

    def __add__(self, other: "Direction") -> "Direction":
        return self._joined(other, 1, f"{self.name}+{other.name}")

    def __sub__(self, other: "Direction") -> "Direction":
        return self._joined(other, -1, f"{self.name}-{other._term}")

    def __mul__(self, weight: float) -> "Direction":
        """A weight within a mix. The dose is set by `scale` alone, since `at` takes the unit direction."""
        if not isinstance(weight, Real):
            return NotImplemented
        return replace(
            self, vectors=self.vectors * weight, meta=self.meta | {"emotion": f"{weight:g}*{self._term}"}
        )

    __rmul__ = __mul__

    def __neg__(self) -> "Direction":
        return self * -1

    @property
    def _term(self) -> str:
        return f"({self.name})" if set(self.name) & set("+-") else self.name

    def _joined(self, other: "Direction", sign: int, name: str) -> "Direction":
        if (
            self.meta.get("fingerprint") != other.meta.get("fingerprint")
            or self.vectors.shape != other.vectors.shape
        ):
            raise InterpError("These directions are from different models; mix those of one model only.")
        shared = {key: value for key, value in self.meta.items() if other.meta.get(key) == value}
        return Direction(
            self.vectors + sign * other.vectors, (self.norms + other.norms) / 2, shared | {"emotion": name}
        )

    def save(self, path: str | Path) -> None:
        """Write a safetensors file. An earlier direction there is replaced, and no other file is."""
        path = Path(path).expanduser()
        check_replaceable(path)
        tensors = {"vectors": self.vectors.contiguous(), "norms": self.norms.contiguous()}
        header = {"kind": KIND, "format": str(FORMAT), "meta": json.dumps(self.meta)}
        with atomic(path) as scratch:
            scratch.write_bytes(save(tensors, header))

    @classmethod
    def load(cls, path: str | Path) -> "Direction":
        with open_tensors(path, KIND, FORMAT, "make one with `interp direction`", "pt") as file:
            vectors, norms = (file.get_tensor(name).clone() for name in ("vectors", "norms"))
            return cls(vectors, norms, json.loads(file.metadata()["meta"]))


def check_replaceable(path: Path) -> None:
    if path.exists():
        try:
            Direction.load(path)
        except InterpError:
            raise InterpError(f"{path} exists and is not a direction; choose another name.") from None


def check_scales(scales: Sequence[float]) -> None:
    if not scales or not all(math.isfinite(scale) and abs(scale) <= LARGEST_SCALE for scale in scales):
        raise InterpError(
            f"A scale must be a number from -{LARGEST_SCALE:g} to {LARGEST_SCALE:g}, such as 0.25."
        )


def random_like(direction: Direction, seed: int) -> Direction:
    """A random direction whose doses have the same norm."""
    vectors = np.random.default_rng(seed).standard_normal(direction.vectors.shape, dtype=np.float32)
    return Direction(torch.from_numpy(vectors), direction.norms, direction.meta | {"emotion": "random"})
