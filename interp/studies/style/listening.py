"""The encoders of a study: chosen, checked, and run over the clips one at a time."""

import gc
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from interp.activations.pooled import DEPTHS, Pooled, layer_at
from interp.errors import InterpError
from interp.models.encoders import Encoder
from interp.models.loading import as_encoder
from interp.studies.style.utterances import leave_out

DEFAULT_MODEL = "wavlm-base"
Models = str | Path | Encoder | Sequence[str | Path | Encoder]


def listed(given: Any, what: str) -> list[Any]:
    """One thing or several, as a list."""
    found = list(given) if isinstance(given, Sequence) and not isinstance(given, str) else [given]
    if not found:
        raise InterpError(f"No {what} was given; name one or more.")
    return found


def chosen_depths(depths: int | Sequence[int]) -> list[int]:
    for depth in (found := sorted(set(listed(depths, "depth")))):
        layer_at(depth, DEPTHS)
    return found


def chosen_encoders(models: Models, device: str | None, dtype: str | None, int8: bool) -> list[Encoder]:
    """Each once. No weights are loaded yet."""
    encoders = (as_encoder(model, device, dtype, int8) for model in listed(models, "model"))
    return list({encoder.name: encoder for encoder in encoders}.values())


def listen(encoders: Sequence[Encoder], table: pd.DataFrame) -> tuple[list[Pooled], pd.DataFrame]:
    """Each encoder's pooled states, and the rows that all of them could hear."""
    for encoder in encoders:
        Pooled(encoder if "module" in vars(encoder) else copy(encoder)).fill(list(table["file"]))
        gc.collect()  # the copy's weights, before the next model's come
    pooled = [Pooled(encoder) for encoder in encoders]
    unheard = np.isnan([each.seconds(list(table["key"])) for each in pooled]).any(axis=0)
    return pooled, leave_out(table, unheard, "are silent, unreadable or too short")
