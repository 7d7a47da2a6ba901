"""One HTML page for a run folder, which needs no network and no other file.

A kind of run has a module here with `content(folder, result)`, which draws its plots into the folder and
returns the template's values. Its template is named for the module.
"""

import base64
import json
from importlib import import_module
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from interp.errors import InterpError
from interp.files import atomic
from interp.report.tables import read_result
from interp.runs import kind_of

PAGE = "report.html"
_PAGES = {
    "sweep": "sweep",
    "probe": "probing",
    "separability": "probing",
    "style": "style",
    "style-validation": "style_validation",
    "fusion": "fusion",
} | dict.fromkeys(["emotion", "override", "arcs", "delivery", "depth"], "experiments")


def write_report(folder: str | Path) -> Path:
    """Write `report.html` for a finished run, and return its path."""
    folder = Path(folder).expanduser()
    kind = kind_of(folder)
    if kind not in _PAGES:
        raise InterpError(
            f"{folder} has nothing to report; give the folder of a steer, sweep, probe, separability or "
            "study run."
        )
    result = read_result(folder)
    meta = result.attrs
    content = import_module(f"interp.report.{_PAGES[kind]}").content(folder, result)
    figures = [base64.b64encode(path.read_bytes()).decode() for path in sorted(folder.glob("*.svg"))]
    facts = {key: value for key, value in meta.items() if isinstance(value, str | int) and key != "out"}
    facts |= {
        key: json.dumps(meta[key]) for key in ("voices", "seeds", "sampling", "versions") if key in meta
    }

    templates = Environment(loader=PackageLoader("interp.report"), autoescape=True, undefined=StrictUndefined)
    template = templates.select_template([f"{_PAGES[kind]}.html", "page.html"])
    with atomic(folder / PAGE) as scratch:
        page = template.render(kind=kind, model=meta["model"], figures=figures, facts=facts, **content)
        scratch.write_text(page, encoding="utf-8")
    return folder / PAGE
