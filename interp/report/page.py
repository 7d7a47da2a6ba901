"""One HTML page for a run folder, which needs no network and no other file."""

import base64
import json
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from interp.errors import InterpError
from interp.files import atomic
from interp.report import steering
from interp.report.doses import plot_doses, plot_map
from interp.report.listening import listening
from interp.report.tables import CLIPS, read_result
from interp.report.terminal import cell_text
from interp.runs import HEADER, read_header

PAGE = "report.html"
_KINDS = ("sweep", "probe", "separability")


def write_report(folder: str | Path) -> Path:
    """Write `report.html` for a finished sweep, probe or separability run, and return its path."""
    folder = Path(folder).expanduser()
    kind = _kind(folder)
    result = read_result(folder)
    meta = result.attrs
    if kind == "sweep":
        content = _sweep(folder, result)
    else:
        content = {"table": _table(result.dropna(axis="columns", how="all"))}
    figures = [base64.b64encode(path.read_bytes()).decode() for path in sorted(folder.glob("*.svg"))]
    facts = {key: value for key, value in meta.items() if isinstance(value, str | int) and key != "out"}
    facts |= {
        key: json.dumps(meta[key]) for key in ("voices", "seeds", "sampling", "versions") if key in meta
    }

    templates = Environment(loader=PackageLoader("interp.report"), autoescape=True, undefined=StrictUndefined)
    template = templates.get_template("sweep.html" if kind == "sweep" else "page.html")
    with atomic(folder / PAGE) as scratch:
        page = template.render(kind=kind, model=meta["model"], figures=figures, facts=facts, **content)
        scratch.write_text(page, encoding="utf-8")
    return folder / PAGE


def _kind(folder: Path) -> str:
    try:
        kind = json.loads((folder / HEADER).read_bytes())["kind"]
    except (OSError, ValueError, KeyError, TypeError):
        kind = None
    if kind not in _KINDS:
        raise InterpError(
            f"{folder} has nothing to report; give the folder of a steer, sweep, probe or separability run."
        )
    read_header(folder, kind)
    return kind


def _sweep(folder: Path, result: pd.DataFrame) -> dict[str, Any]:
    from interp.evaluators.records import validation_of

    meta = result.attrs
    rows, title = result[result.judge == meta["judge"]], f"{meta['model']}, {len(meta['texts'])} sentences"
    plot_doses(rows, title, folder / "dose")
    if not steering.is_single(result) or (folder / "map.svg").exists():
        plot_map(rows, title, folder / "map")
    try:
        clips = pd.read_parquet(folder / CLIPS)
    except ValueError:
        raise InterpError(f"{folder / CLIPS} is damaged; run the same command again to rewrite it.") from None
    validations = {name: validation_of(identity) for name, identity in meta["judges"].items()}
    return {
        "table": _table(steering.shown(result)),
        "notes": steering.notes(result),
        "clips": listening(folder, clips[clips.judge == meta["judge"]]),
        "validations": {name: found and (found[0], _table(found[1])) for name, found in validations.items()},
    }


def _table(table: pd.DataFrame) -> dict[str, Any]:
    return {"columns": list(table.columns), "rows": table.astype(object).map(cell_text).to_numpy().tolist()}
