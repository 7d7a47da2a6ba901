"""Progress of long work, on stderr."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm.auto import tqdm


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], object]]:
    """Yield a function that counts finished items. Work that ends within two seconds shows nothing."""
    with tqdm(desc=label, total=total, delay=2, mininterval=1, leave=False) as bar:
        yield bar.update
