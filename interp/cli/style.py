"""The command `study style`, and those that prepare its data, train its control and validate its labels."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Context, Option, Typer

from interp.cli import options
from interp.cli.options import show
from interp.cli.probing import Int8

app = Typer()

Models = Annotated[
    list[str] | None,
    Option(help="An encoder's short name, hub id or folder. Repeatable. Default: wavlm-base."),
]
Clusters = Annotated[int | None, Option(help="Default: 30, or fewer where clips are few.")]
Select = Annotated[
    Literal["validation", "test"],
    Option(help="Where the best classifier is chosen. test is the paper's way, and is optimistic."),
]
_DEPTH = "In sevenths of the encoder, from 1 to 7. Repeatable."


@app.command()
def style(
    given: Context,
    manifest: Annotated[Path, Argument(help="Utterances with text, and optionally speaker and session.")],
    model: Models = None,
    text_model: Annotated[
        list[str] | None, Option(help="Short name, hub id or folder. Repeatable. Default: all-MiniLM-L6-v2.")
    ] = None,
    depth: Annotated[list[int] | None, Option(help=f"{_DEPTH} Default: 7.")] = None,
    clusters: Clusters = None,
    select: Select = "validation",
    context: Annotated[
        int | None,
        Option(help="Pad texts to this many characters. Default: 200 after style-prepare, or else 0."),
    ] = None,
    erase_length: Annotated[
        bool, Option("--erase-length/--keep-length", help="Take length out of the states before clustering.")
    ] = True,
    out: options.Out = None,
    seed: options.Seed = 0,
    int8: Int8 = False,
    device: options.Device = None,
    dtype: options.Dtype = None,
    as_json: options.Json = False,
) -> None:
    """Test whether a speaker's prosodic style can be told from the text alone. Run it again to resume."""
    from interp.report.style import print_style
    from interp.studies.style.study import study_style

    show(study_style(**_arguments(given)), as_json, print_style)


@app.command()
def style_prepare(
    given: Context,
    source: Annotated[Path, Argument(help="Long recordings: a file, a folder, or a manifest with speaker.")],
    out: options.Out = None,
    denoiser: Annotated[
        str | None, Option(help="An ONNX model from 16 kHz wave to wave: a file, folder or hub id.")
    ] = None,
    min_density: Annotated[float, Option(help="Leave out speech of fewer words a second.")] = 1.0,
    whisper: options.Whisper = None,
    language: Annotated[str, Option(help="Whisper's code, such as en or de.")] = "en",
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Transcribe long recordings, and cut them into the utterances that `study style` takes."""
    from interp.report.style import print_preparation
    from interp.studies.style.preparation import prepare_style

    show(prepare_style(**_arguments(given)), as_json, print_preparation)


@app.command()
def style_validation(
    given: Context,
    manifest: Annotated[Path, Argument(help="Clips with emotion and speaker, and optionally split.")],
    model: Models = None,
    target: Annotated[str, Option(help="The column of classes to look for.")] = "emotion",
    depth: Annotated[list[int] | None, Option(help=f"{_DEPTH} Default: 1 and 7.")] = None,
    clusters: Clusters = None,
    select: Select = "validation",
    reduction: Annotated[Literal["umap", "pca"], Option(help="umap needs the extra of that name.")] = "umap",
    out: options.Out = None,
    seed: options.Seed = 0,
    int8: Int8 = False,
    device: options.Device = None,
    dtype: options.Dtype = None,
    as_json: options.Json = False,
) -> None:
    """Check on labelled speech how far an encoder's pooled states follow emotion and identity."""
    from interp.report.style_validation import print_validation
    from interp.studies.style.validation import validate_style

    show(validate_style(**_arguments(given)), as_json, print_validation)


@app.command()
def train_prosody_encoder(
    given: Context,
    manifest: Annotated[Path, Argument(help="A manifest or a folder of speech. It needs no text.")],
    out: Annotated[Path, Option(help="The checkpoint's folder.")] = Path("runs/prosody-encoder"),
    size: Annotated[Literal["small", "paper"], Option(help="0.7 M or 52 M parameters.")] = "small",
    epochs: Annotated[int | None, Option(help="Default: 2 for small, 10 for paper.")] = None,
    seed: options.Seed = 0,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Train an encoder that hears prosody but hardly any words, for --model. Run it again to resume."""
    from interp.report.terminal import print_table
    from interp.studies.style.pretraining import train_prosody_encoder

    show(train_prosody_encoder(**_arguments(given)), as_json, print_table)


def _arguments(given: Context) -> dict[str, Any]:
    """The options that were given, which have the names of the library's arguments."""
    return {
        key: value for key, value in given.params.items() if key != "as_json" and value not in (None, (), [])
    }
