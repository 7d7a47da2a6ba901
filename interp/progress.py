"""Progress of long work, on stderr."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm.auto import tqdm


class Bar(tqdm):
    """Work that ends within two seconds shows nothing."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options | {"delay": 2, "mininterval": 1, "leave": False})

    def refresh(self, *args: Any, **options: Any) -> None:
        if (
            not self.disable and self.format_dict["elapsed"] >= self.delay
        ):  # a new label would show it at once
            super().refresh(*args, **options)


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], object]]:
    """Yield a function that counts finished items."""
    with Bar(desc=label, total=total) as bar:
        yield bar.update
