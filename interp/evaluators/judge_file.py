"""A fitted judge's weights, their arithmetic, and their file: safetensors, so loading one runs no code."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save
from scipy.special import softmax

from interp.files import atomic
from interp.formats import check_version, reading

KIND, FORMAT = "interp-judge", 1
_PARTS = ("project", "classify", "rate")


@dataclass(frozen=True)
class Head:
    """Three affine maps, each with its offset as the last row.

    `project` takes features to a few coordinates. `classify` takes those to emotion logits, and `rate`
    takes the coordinates and their products to ratings: how strong a clip sounds depends on its emotion.
    """

    project: np.ndarray
    classify: np.ndarray
    rate: np.ndarray


def affine(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return x.astype(float) @ weights[:-1] + weights[-1]


def with_products(z: np.ndarray) -> np.ndarray:
    first, second = np.triu_indices(z.shape[-1])
    return np.concatenate([z, z[..., first] * z[..., second]], axis=-1)


@dataclass(frozen=True)
class JudgeFile:
    """`heads` has `plain` and perhaps `reference`. `ratings` has the range of each rating that was learnt."""

    encoder: str
    encoder_revision: str
    layers: tuple[int, ...]
    emotions: tuple[str, ...]
    ratings: dict[str, tuple[float, float]]
    heads: dict[str, Head] = field(repr=False)

    def read(self, features: np.ndarray, voice: np.ndarray | None) -> dict[str, float]:
        """Emotion probabilities and ratings from one clip's features, and its voice's when neutral."""
        head = self.heads["plain"]
        z = rated = affine(features, head.project)
        if voice is not None:
            # Emotion comes from the change alone. Raters never heard the reference, so ratings use both.
            head = self.heads["reference"]
            z = affine(features - voice, head.project)
            rated = np.concatenate([z, rated])
        found = dict(zip(self.emotions, softmax(affine(z, head.classify)), strict=True))
        for (name, limits), value in zip(
            self.ratings.items(), affine(with_products(rated), head.rate), strict=True
        ):
            found[name] = np.clip(value, *limits)
        return found

    def save(self, path: Path) -> None:
        header = {"kind": KIND, "format": FORMAT} | {k: v for k, v in vars(self).items() if k != "heads"}
        tensors = {
            f"{name}.{part}": np.ascontiguousarray(getattr(head, part), dtype=np.float32)
            for name, head in self.heads.items()
            for part in _PARTS
        }
        with atomic(path) as scratch:
            scratch.write_bytes(save(tensors, {"interp": json.dumps(header)}))

    @classmethod
    def load(cls, path: Path) -> "JudgeFile":
        with reading(path, "a judge", "make one with `interp judge fit`"), safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()["interp"])
            if header["kind"] != KIND:
                raise ValueError(header["kind"])
            check_version(path, header["format"], FORMAT)
            names = ["plain"] + ["reference"] * ("reference.project" in file.keys())  # noqa: SIM118
            heads = {name: Head(*(file.get_tensor(f"{name}.{part}") for part in _PARTS)) for name in names}
            return cls(
                header["encoder"],
                header["encoder_revision"],
                tuple(header["layers"]),
                tuple(header["emotions"]),
                {name: (low, high) for name, (low, high) in header["ratings"].items()},
                heads,
            )
