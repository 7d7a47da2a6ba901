"""Where a model runs."""

import re

import torch

from interp.errors import InterpError


def pick_device(device: str | torch.device | None = None) -> torch.device:
    """The device that was asked for, checked; by default a CUDA GPU if there is one."""
    if device is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", str(device)):
        raise InterpError(f"'{device}' is not a device; use cpu, cuda or cuda:N.")
    chosen = torch.device(device)
    if chosen.type == "cuda" and (chosen.index or 0) >= torch.cuda.device_count():
        raise InterpError(f"This machine has no CUDA GPU '{device}' that torch can use; choose cpu.")
    return chosen
