"""One steering dose against its baseline and random control: the one-cell case of a sweep."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from interp.models.sampling import Sampling
from interp.models.speaker import Speaker
from interp.studies.sweep import Emotion, sweep


def steer(
    model: Speaker | str | None = None,
    emotion: Emotion = "sad",
    layer: int | Sequence[int] = 18,
    scale: float | Sequence[float] = 0.25,
    *,
    texts: str | Sequence[str] | None = None,
    voice: str | None = None,
    seed: int = 0,
    sampling: Sampling | None = None,
    judges: str | Sequence[str] | None = None,
    whisper: str | None = None,
    similarity: bool = False,
    out: str | Path | None = None,
    batch_size: int | None = None,
) -> pd.DataFrame:
    """The rows `baseline`, `steered` (with the verdict) and `random`. The clips are in `attrs["out"]`."""
    return sweep(
        model,
        [emotion],
        [layer],
        [scale],
        texts=texts,
        voices=voice,
        seeds=seed,
        sampling=sampling,
        controls=["random"],
        judges=judges,
        whisper=whisper,
        similarity=similarity,
        out=out,
        batch_size=batch_size,
    )
