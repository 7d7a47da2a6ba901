"""Options that mean the same in every command, and the helpers that act on them."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

if TYPE_CHECKING:
    from pandas import DataFrame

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
Whisper = Annotated[
    str | None, Option(help="Hub id or folder. Default: base on a CPU, large-v3-turbo on a GPU.")
]
Ray = Annotated[
    str | None,
    Option(help="Spread the work over the Ray cluster at ADDRESS, or a local one.", metavar="[ADDRESS]"),
]
Layer = Annotated[int, Option(help="Push the residual stream after this many blocks.")]
Scale = Annotated[float, Option(help="The push, as a share of the state's norm at that layer.")]
Text = Annotated[list[str] | None, Option("--text", help="A text to speak. Repeatable.")]
TextFile = Annotated[Path | None, Option(help="Texts in UTF-8, one a line.")]
Sets = Annotated[int | None, Option(help="How many matched sets of recordings to use. Default: 60.", min=1)]
Voice = Annotated[str | None, Option(help="Default: the model's first.")]


def read_texts(given: list[str] | None, file: Path | None) -> list[str] | None:
    from interp.steering.sentences import read_sentences, tidy

    return tidy([*(given or []), *(read_sentences(file) if file else [])]) if given or file else None


def show(result: "DataFrame", as_json: bool, plainly: Callable[["DataFrame"], None]) -> None:
    from interp.report.terminal import print_json

    (print_json if as_json else plainly)(result)
