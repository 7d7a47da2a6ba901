"""One work function, run here or spread over Ray workers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from interp.errors import InterpError

Model = TypeVar("Model")
Item = TypeVar("Item")
Result = TypeVar("Result")

_RESTARTS = 3


def spread(
    work: Callable[[Model, Sequence[Item]], Iterable[Result]],
    model: Model,
    items: Sequence[Item],
    ray: str | bool | None = None,
    chunk: int = 256,
) -> Iterator[Result]:
    """Yield what `work(model, items)` yields, in any order.

    `ray` is a cluster's address, or True for the Ray that this process has joined, else a new local one.
    Each worker unpickles its own model, and has a GPU if the cluster has any, else one core. A killed worker
    is restarted and its chunk done again.
    """
    if not ray or not items:
        yield from work(model, items)
        return
    with _connected(ray) as library:
        have = library.cluster_resources()
        count, needs = (have["GPU"], {"num_gpus": 1}) if have.get("GPU") else (have["CPU"], {"num_cpus": 1})
        size = min(chunk, -(-len(items) // int(count)))
        chunks = [items[start : start + size] for start in range(0, len(items), size)]
        remote = library.remote(max_restarts=_RESTARTS, max_task_retries=_RESTARTS, **needs)(_Worker)
        workers = [remote.remote(work, model) for _ in range(min(int(count), len(chunks)))]
        try:
            pool = library.util.ActorPool(workers)
            for results in pool.map_unordered(lambda worker, part: worker.run.remote(part), chunks):
                yield from results
        except library.exceptions.RayTaskError as error:
            raise error.cause from error
        except library.exceptions.RayActorError as error:
            raise InterpError(
                "A Ray worker kept dying; check its memory, and run the command again."
            ) from error
        finally:
            for worker in workers:
                library.kill(worker)


class _Worker:
    def __init__(self, work: Callable[[Any, Sequence[Any]], Iterable[Any]], model: Any) -> None:
        self.work, self.model = work, model

    def run(self, items: Sequence[Any]) -> list[Any]:
        return list(self.work(self.model, items))


def require_ray() -> Any:
    try:
        import ray
    except ImportError:
        raise InterpError('--ray needs Ray; install it with `pip install ".[ray]"`.') from None
    return ray


@contextmanager
def _connected(address: str | bool) -> Iterator[Any]:
    ray = require_ray()
    if ray.is_initialized():
        yield ray
        return
    try:
        ray.init("local" if address is True else address, include_dashboard=False, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise InterpError(f"Could not reach Ray at {address} ({error}); check the address.") from error
    try:
        yield ray
    finally:
        ray.shutdown()
