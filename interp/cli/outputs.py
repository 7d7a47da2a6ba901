"""The commands `report` and `export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from interp.cli import options
from interp.errors import InterpError


def report(
    folder: Annotated[Path, Argument(help="A finished run's folder.")], as_json: options.Json = False
) -> None:
    """Write a run's HTML page, which works offline."""
    from interp.report.page import write_report

    _written(write_report(folder), {"run": str(folder)}, as_json)


def export(
    direction: Annotated[Path, Argument(help="A file from `interp direction`.")],
    gguf: Annotated[bool, Option("--gguf", help="A llama.cpp control vector, which is the default.")] = True,
    layer: Annotated[str, Option(help="Such as 18, or 14+18 for both.")] = "18",
    scale: Annotated[float, Option(help="The dose that is built in.")] = 0.25,
    out: Annotated[Path | None, Option(help="Default: beside the direction, named for the dose.")] = None,
    as_json: options.Json = False,
) -> None:
    """Write a dose as a llama.cpp control vector."""
    from interp.steering.direction import Direction
    from interp.steering.doses import parse_layers
    from interp.steering.export import export_gguf

    layers, *others = parse_layers(layer)
    if others:
        raise InterpError("A control vector holds one dose; give one layer, or join several with +.")
    loaded = Direction.load(direction)
    out = out or direction.with_name(f"{direction.stem}-layer{layer}-scale{scale:g}.gguf")
    export_gguf(loaded.at(layers, scale), out)
    _written(out, loaded.meta | {"layers": layers, "scale": scale}, as_json)


def _written(path: Path, meta: dict[str, object], as_json: bool) -> None:
    if not as_json:
        return print(path)
    import pandas as pd

    from interp.report.terminal import print_json

    result = pd.DataFrame({"path": [str(path)]})
    result.attrs.update(meta)
    print_json(result)
