"""From a name to a model."""

import json
from pathlib import Path
from typing import Any

import torch

from interp.errors import InterpError
from interp.hub import fetch
from interp.models import encoders, orpheus
from interp.models.devices import pick_device
from interp.models.lyre.speaker import Lyre
from interp.models.prosodic.encoder import KEY, ProsodyEncoder
from interp.models.speaker import Speaker

ROOM_FOR_ORPHEUS = 11 * 2**30  # its weights in bfloat16, a cache, the codec and the evaluators
_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}


def load(name: str | Path | None = None, device: str | None = None, dtype: str | None = None) -> Any:
    """A speaker or an encoder, by short name, hub id or folder.

    With no name: Orpheus on a CUDA GPU with room for it, else Lyre. Orpheus defaults to bfloat16, and Lyre
    to float32.
    """
    if dtype is not None and dtype not in _DTYPES:
        raise InterpError(f"'{dtype}' is not a dtype; use {' or '.join(_DTYPES)}.")
    place = pick_device(device)
    name = default_speaker(place) if name is None else str(name)
    if name.lower() == "lyre":
        return Lyre(place, _DTYPES[dtype or "float32"])
    if name in encoders.SHORT_NAMES:
        return encoders.load_encoder(name, device, dtype)
    if name.lower() == "orpheus":
        name = orpheus.REPOSITORY
    elif "/" not in name and not Path(name).expanduser().is_dir():
        known = ", ".join(["orpheus", "lyre", *encoders.SHORT_NAMES])
        raise InterpError(f"There is no model '{name}'; give a hub id, a folder, or one of {known}.")

    try:
        config = json.loads((fetch(name, ["config.json"]).folder / "config.json").read_bytes())
    except (FileNotFoundError, ValueError):
        raise InterpError(f"{name} has no readable config.json; give a transformers checkpoint.") from None
    if KEY in config:
        return encoders.load_encoder(name, device, dtype, ProsodyEncoder)
    if config.get("model_type") in encoders.MODEL_TYPES:
        return encoders.load_encoder(name, device, dtype)
    if config.get("model_type") == "llama" and config.get("vocab_size") in orpheus.VOCABULARY:
        return orpheus.Orpheus(name, config, place, _DTYPES[dtype or "bfloat16"])
    raise InterpError(f"{name} is neither an Orpheus checkpoint nor a speech encoder; choose another model.")


def default_speaker(device: torch.device) -> str:
    roomy = device.type == "cuda" and torch.cuda.mem_get_info(device)[0] >= ROOM_FOR_ORPHEUS
    return "orpheus" if roomy else "lyre"


def as_encoder(
    model: object, device: str | None = None, dtype: str | None = None, int8: bool = False
) -> encoders.Encoder:
    """`model` itself, or the encoder that it names."""
    loaded = load(model, device, dtype) if isinstance(model, str | Path) else model
    if not isinstance(loaded, encoders.Encoder):
        raise InterpError(f"{getattr(loaded, 'name', loaded)} is no encoder; choose one such as wavlm-base.")
    return loaded.quantised() if int8 else loaded


def as_speaker(model: object, device: str | None = None, dtype: str | None = None) -> Speaker:
    """`model` itself, or the speaker that it names."""
    loaded = load(model, device, dtype) if model is None or isinstance(model, str | Path) else model
    if not isinstance(loaded, Speaker):
        raise InterpError(f"{getattr(loaded, 'name', loaded)} can't speak; choose orpheus or lyre.")
    return loaded
