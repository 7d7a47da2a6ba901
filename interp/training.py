"""One training loop for every small model: seeded step by step, so that a resumed run equals an unbroken one.

with seeded(0):
    model = Network()
order = Batches(len(examples), size=8, seed=0)
history = train(model, lambda step: model.loss(examples[order[step]]), 10 * order.per_epoch, checkpoint=path)
"""

import json
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from interp.errors import InterpError
from interp.files import atomic, digest
from interp.formats import check_version, reading
from interp.progress import Bar

FORMAT = 1
_POOL = 8  # batches whose examples are sorted by length together

Loss = Callable[[int], Tensor | Mapping[str, Tensor]]


@contextmanager
def seeded(*seeds: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch's random numbers, on the CPU and on `device`, and give the caller's back afterwards."""
    gpus = [device] if device is not None and device.type == "cuda" else []
    seed = int(np.random.SeedSequence(seeds).generate_state(1)[0])
    with torch.random.fork_rng(gpus, device_type="cuda"):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


class Batches:
    """`batches[step]` has the numbers of that step's examples. Each epoch has every example once.

    With `lengths`, a batch holds examples of like length, which saves padding.
    """

    def __init__(self, count: int, size: int, seed: int = 0, lengths: Sequence[int] | None = None) -> None:
        if count < 1 or size < 1:
            raise InterpError("Training needs an example and a batch size of at least 1; give more.")
        self.count, self.size, self.seed = count, size, seed
        self.per_epoch = math.ceil(count / size)
        self._lengths = None if lengths is None else np.asarray(lengths)
        self._epoch, self._batches = -1, list[np.ndarray]()

    def __getitem__(self, step: int) -> np.ndarray:
        epoch, number = divmod(step, self.per_epoch)
        if epoch != self._epoch:
            random = np.random.default_rng([self.seed, epoch])
            order = random.permutation(self.count)
            if self._lengths is not None:
                pools = np.arange(self.count) // (_POOL * self.size)
                order = order[np.lexsort((self._lengths[order], pools))]
            starts = self.size * random.permutation(self.per_epoch)
            self._epoch, self._batches = epoch, [order[start : start + self.size] for start in starts]
        return self._batches[number]


def train(
    model: nn.Module,
    loss: Loss,
    steps: int,
    *,
    rate: float = 1e-3,
    warmup: float = 0.1,
    weight_decay: float = 0.01,
    clip: float = 1.0,
    seed: int = 0,
    checkpoint: Path | None = None,
    key: object = None,
    save_seconds: float = 60,
    label: str = "Training",
) -> pd.DataFrame:
    """Minimise `loss(step)`, or the sum of its named parts, for steps 0 to `steps - 1`, with AdamW.

    The rate rises over the share `warmup` of the steps, then falls along a cosine. Only matrices decay.
    The model trains on the device that it is on, and is left in eval mode. The result has a row a step
    and a column for each part of the loss.

    `loss` must depend on nothing but the step and torch's random numbers, which are seeded for each step.
    The same call then resumes from `checkpoint`, or only loads it if it is finished. `key` is any JSON
    value that says what else made the run, such as its data: a checkpoint with another is refused.
    """
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    groups = [
        {"params": [weight for weight in weights if weight.ndim > 1], "weight_decay": weight_decay},
        {"params": [weight for weight in weights if weight.ndim <= 1], "weight_decay": 0.0},
    ]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
    shapes = {name: list(value.shape) for name, value in _kept(model).items()}
    identity = digest([steps, rate, warmup, weight_decay, clip, seed, key, shapes])
    log = _load(checkpoint, identity, model, optimiser) if checkpoint and checkpoint.exists() else []

    model.train()
    saved = time.monotonic()
    with Bar(desc=label, total=steps, initial=len(log)) as bar:
        for step in range(len(log), steps):
            for group in optimiser.param_groups:
                group["lr"] = rate * _share(step, steps, warmup)
            with seeded(seed, step, device=weights[0].device):
                found = loss(step)
                parts = {"loss": found} if isinstance(found, Tensor) else found
                total = torch.stack(list(parts.values())).sum()
                total.backward()
            if not (total.detach() + nn.utils.clip_grad_norm_(weights, clip)).isfinite():
                raise InterpError(
                    f"{label}: the loss or its gradient is not finite at step {step}; "
                    "check the data, or lower the learning rate."
                )
            optimiser.step()
            optimiser.zero_grad()
            log.append({name: part.item() for name, part in parts.items()})
            bar.set_postfix_str(f"loss {total.item():.3f}", refresh=False)
            bar.update()
            if checkpoint and (len(log) == steps or time.monotonic() - saved >= save_seconds):
                _save(checkpoint, identity, model, optimiser if len(log) < steps else None, log)
                saved = time.monotonic()
    model.eval()
    return pd.DataFrame(log)


def _share(step: int, steps: int, warmup: float) -> float:
    rising = math.ceil(warmup * steps)
    if step < rising:
        return (step + 1) / rising
    return (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2


def _kept(model: nn.Module) -> dict[str, Tensor]:
    """What training can change: all but the frozen weights."""
    frozen = {name for name, w in model.named_parameters(remove_duplicate=False) if not w.requires_grad}
    return {name: value for name, value in model.state_dict().items() if name not in frozen}


def _save(
    path: Path,
    identity: str,
    model: nn.Module,
    optimiser: torch.optim.Optimizer | None,
    log: list[dict[str, float]],
) -> None:
    tensors = {f"model/{name}": value for name, value in _kept(model).items()}
    for number, state in (optimiser.state_dict()["state"] if optimiser else {}).items():
        tensors |= {f"optimiser/{number}/{name}": value for name, value in state.items()}
    history = pd.DataFrame(log)
    tensors["history"] = torch.tensor(history.to_numpy(float))
    header = {"format": str(FORMAT), "identity": identity, "losses": json.dumps(list(history))}
    with atomic(path) as scratch:
        # Copies, as safetensors refuses tied weights, and an LSTM's on a GPU, for sharing memory.
        save_file({k: v.to("cpu", copy=True).contiguous() for k, v in tensors.items()}, scratch, header)


def _load(
    path: Path, identity: str, model: nn.Module, optimiser: torch.optim.Optimizer
) -> list[dict[str, float]]:
    with reading(path, "a checkpoint", "delete it to train again"):
        with safe_open(path, "pt") as file:
            header, names = file.metadata() or {}, file.keys()
            check_version(path, header["format"], FORMAT)
            if header["identity"] != identity:
                raise InterpError(f"{path} was trained with other settings; use those, or another folder.")
            tensors = {name: file.get_tensor(name).clone() for name in names}
        model.load_state_dict({name: tensors[f"model/{name}"] for name in _kept(model)}, strict=False)
        log = pd.DataFrame(tensors["history"].numpy(), columns=json.loads(header["losses"]))
    state: dict[int, dict[str, Tensor]] = {}
    for name, value in tensors.items():
        if name.startswith("optimiser/"):
            _, number, moment = name.split("/")
            state.setdefault(int(number), {})[moment] = value
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return log.to_dict("records")
