"""Layers and scales as users type them: `10-22:4,26`, `14+18`, `0.1,0.25`, `0..0.5`."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from interp.errors import InterpError

Layers = str | int | Iterable[int | Sequence[int] | str]
Scales = str | float | Iterable[float | Sequence[float] | str]


@dataclass(frozen=True)
class Dose:
    """Layers that are pushed at once, and the scale's course over the clip."""

    layers: tuple[int, ...]
    scales: tuple[float, ...]

    @property
    def columns(self) -> dict[str, object]:
        """`layer` is the lowest and `scale` the mean. `layers` and `scales` spell out the whole."""
        return {
            "layer": min(self.layers),
            "scale": fmean(self.scales),
            "layers": "+".join(map(str, self.layers)),
            "scales": "..".join(f"{scale:.10g}" for scale in self.scales),
        }


def parse_layers(given: Layers) -> list[tuple[int, ...]]:
    found: list[tuple[int, ...]] = []
    for item in _items(given, "+"):
        if re.fullmatch(r"\d{1,4}(\+\d{1,4})*", item):
            found.append(tuple(sorted(set(map(int, item.split("+"))))))
        elif (span := re.fullmatch(r"(\d{1,4})-(\d{1,4})(?::([1-9]\d?))?", item)) and int(span[1]) <= int(
            span[2]
        ):
            found += [(layer,) for layer in range(int(span[1]), int(span[2]) + 1, int(span[3] or 1))]
        else:
            raise InterpError(
                f"'{item}' is not a layer; write 18, a range such as 10-22:4, or 14+18 for both."
            )
    return list(dict.fromkeys(found))


def parse_scales(given: Scales) -> list[tuple[float, ...]]:
    if isinstance(given, str) and re.fullmatch(r"-?0,\d+(\D+0,\d+)*", given.strip()):
        raise InterpError(
            f"A comma in '{given}' could mark decimals or part two scales; write 0.25, or 0.0,0.25."
        )
    found = []
    for item in _items(given, ".."):
        try:
            found.append(tuple(map(float, item.split(".."))))
        except ValueError:
            raise InterpError(f"'{item}' is not a scale; write 0.25, or 0..0.5 for one that rises.") from None
    return list(dict.fromkeys(found))


def _items(given: Layers | Scales, joiner: str) -> list[str]:
    listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    spelled = ",".join(joiner.join(map(str, np.atleast_1d(item))) for item in listed)  # type: ignore[arg-type]
    return spelled.replace(" ", "").split(",")
