"""The intervention that the decode loop takes: add this vector there."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from interp.errors import InterpError


@dataclass(frozen=True, eq=False)
class Push:
    """Add `vectors[n]` at layer n, at each position that predicts an audio token.

    `curve` multiplies them: its values are spread evenly over the clip's expected length, and the last
    one holds after that. `made_for` has the name and fingerprint of the model that the vectors fit.
    """

    vectors: Mapping[int, Tensor] = field(repr=False)
    curve: tuple[float, ...] = (1.0,)
    made_for: tuple[str, str] | None = None

    def __add__(self, other: "Push") -> "Push":
        if (self.curve, self.made_for) != (other.curve, other.made_for):
            raise InterpError("Only pushes for one model, and with one course over the clip, can be added.")
        both = {layer: self.vectors.get(layer, 0) + vector for layer, vector in other.vectors.items()}
        return Push({**self.vectors, **both}, self.curve, self.made_for)

    def gains(self, steps: int, expected: int) -> np.ndarray:
        """The curve's value at each of `steps` tokens."""
        return np.interp(np.arange(steps), np.linspace(0, expected, len(self.curve)), self.curve)
