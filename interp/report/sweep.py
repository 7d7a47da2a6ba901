"""The page of a steer or sweep run."""

from pathlib import Path
from typing import Any

import pandas as pd

from interp.evaluators.records import validation_of
from interp.report import steering
from interp.report.doses import plot_doses, plot_map
from interp.report.listening import listening
from interp.report.tables import read_clips
from interp.report.terminal import cells


def content(folder: Path, result: pd.DataFrame) -> dict[str, Any]:
    meta = result.attrs
    rows, title = result[result.judge == meta["judge"]], f"{meta['model']}, {len(meta['texts'])} sentences"
    plot_doses(rows, title, folder / "dose")
    if not steering.is_single(result) or (folder / "map.svg").exists():
        plot_map(rows, title, folder / "map")
    clips = read_clips(folder)
    validations = {name: validation_of(identity) for name, identity in meta["judges"].items()}
    return {
        "table": cells(steering.shown(result)),
        "notes": steering.notes(result),
        "clips": listening(folder, clips[clips.judge == meta["judge"]]),
        "validations": {name: found and (found[0], cells(found[1])) for name, found in validations.items()},
    }
