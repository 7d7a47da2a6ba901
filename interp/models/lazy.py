"""Models whose weights load on first use."""

from functools import cached_property
from typing import Any


class Lazy:
    def __getstate__(self) -> dict[str, Any]:
        """What was loaded stays behind: a copy on another machine loads its own."""
        kind = type(self)
        return {
            k: v for k, v in vars(self).items() if not isinstance(getattr(kind, k, None), cached_property)
        }
