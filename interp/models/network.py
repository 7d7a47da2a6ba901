"""What speakers and encoders share."""

from functools import cached_property
from typing import Any

from interp.errors import InterpError


class Network:
    """A stack of `layers` blocks, whose weights load on first use."""

    name: str
    layers: int

    def check_layer(self, layer: int) -> None:
        if layer not in range(self.layers + 1):
            raise InterpError(f"{self.name} has no layer {layer}; choose from 0 to {self.layers}.")

    def __getstate__(self) -> dict[str, Any]:
        """What was loaded stays behind: a copy on another machine loads its own."""
        kind = type(self)
        return {
            k: v for k, v in vars(self).items() if not isinstance(getattr(kind, k, None), cached_property)
        }
