"""Running the checks. Each gives a line, and one that fails doesn't stop those that can go on without it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from interp.errors import InterpError
from interp.models.devices import pick_device
from interp.models.loading import load
from interp.models.speaker import Speaker
from interp.progress import progress
from interp.studies.checks import encoder, machine, speaker
from interp.studies.checks.line import Line


def check(model: Any = None, device: str | None = None, dtype: str | None = None) -> pd.DataFrame:
    """A row for each `check`: its `status` (`pass`, `fail` or `note`), what was `found`, and the `remedy`."""
    named = model is None or isinstance(model, str | Path)
    place = pick_device(device) if named else model.device
    meta: dict[str, Any] = {"model": str(model), "device": str(place)}

    def lines() -> Iterator[Line]:
        yield from (machine.device(place), machine.memory(place), machine.hub(), machine.whisper(place))
        loaded = load(model, device, dtype) if named else model
        meta.update({"model": loaded.name} | loaded.meta)
        yield Line("weights", "pass", f"{loaded.name}, revision {loaded.revision[:12]}, in {meta['dtype']}")
        yield from (speaker if isinstance(loaded, Speaker) else encoder).lines(loaded)

    rows = []
    with progress("Checking", 11) as advance:
        try:
            for line in lines():
                rows.append(line)
                advance(1)
        except InterpError as error:
            rows.append(Line("model", "fail", "its checks could not go on", str(error)))
    result = pd.DataFrame(rows)
    result.attrs = meta
    return result
