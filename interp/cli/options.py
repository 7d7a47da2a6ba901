"""Options that mean the same in every command."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

Model = Annotated[
    str | None,
    Option(help="Short name, hub id or folder. Default: Orpheus on a CUDA GPU with room, else Lyre."),
]
Out = Annotated[Path | None, Option(help="Where to write the result.")]
Seed = Annotated[int, Option(help="Seed of every random choice.", min=0, max=2**32 - 1)]
Device = Annotated[str | None, Option(help="cpu, cuda or cuda:N. Default: a GPU if there is one.")]
Dtype = Annotated[Literal["float32", "bfloat16"] | None, Option(help="Default: the best for the model.")]
Json = Annotated[bool, Option("--json", help="Print only JSON, with the keys meta and rows.")]
Judges = Annotated[list[str] | None, Option("--judge", help="Judge file, hub id or folder. Repeatable.")]
Ray = Annotated[
    str | None, Option(help="Spread the work over the Ray cluster at ADDRESS, or a local one.", metavar="[ADDRESS]")
]
