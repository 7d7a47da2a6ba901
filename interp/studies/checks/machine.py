"""Checks that need no model of the user's."""

import psutil
import torch

from interp.errors import InterpError
from interp.evaluators.words import CPU_MODEL, load_recogniser
from interp.hub import PATIENCE
from interp.models.loading import ROOM_FOR_ORPHEUS
from interp.models.products import native_bfloat16
from interp.studies.checks.line import Line

_ROOM_FOR_LYRE = 3 * 2**30


def device(place: torch.device) -> Line:
    if place.type == "cuda":
        return Line("device", "pass", f"{torch.cuda.get_device_name(place)}, CUDA {torch.version.cuda}")
    kind = "in hardware" if native_bfloat16() else "emulated"
    return Line("device", "pass", f"CPU, {torch.get_num_threads()} threads, bfloat16 {kind}")


def memory(place: torch.device) -> Line:
    free = torch.cuda.mem_get_info(place)[0] if place.type == "cuda" else psutil.virtual_memory().available
    found = f"{free / 2**30:.1f} GiB free"
    if free >= ROOM_FOR_ORPHEUS:
        return Line("memory", "pass", found)
    needs = f"Lyre needs {_ROOM_FOR_LYRE >> 30} GiB, and Orpheus {ROOM_FOR_ORPHEUS >> 30}"
    return Line(
        "memory", "note" if free >= _ROOM_FOR_LYRE else "fail", found, f"{needs}; free some for them."
    )


def hub() -> Line:
    from huggingface_hub import constants, get_token, model_info

    if constants.HF_HUB_OFFLINE:
        return Line("hub", "note", "offline by choice", "Unset HF_HUB_OFFLINE to download models.")
    try:
        model_info(CPU_MODEL, timeout=PATIENCE)
    except Exception as error:  # the hub's HTTP client has errors of its own
        remedy = "Cached models and folders still work. For others, check the connection and HF_ENDPOINT."
        return Line("hub", "note", f"no answer ({type(error).__name__})", remedy)
    return Line(
        "hub", "pass", "answers, " + ("with a token" if get_token() else "with no token (Orpheus needs one)")
    )


def whisper(place: torch.device) -> Line:
    try:
        recogniser = load_recogniser(None, str(place))
    except InterpError as error:
        return Line("whisper", "fail", "not loaded", str(error))
    engine = recogniser.model.model
    found = f"{recogniser.name} in CTranslate2, {engine.compute_type}, on {engine.device}"
    if engine.device == place.type:
        return Line("whisper", "pass", found)
    return Line(
        "whisper", "note", found, "For the GPU, install nvidia-cublas-cu12 and put it on the library path."
    )
