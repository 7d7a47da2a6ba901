"""The commands `study emotion`, `override`, `arcs`, `delivery` and `depth`."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from interp.cli import options
from interp.cli.steering import BatchSize, MaxSeconds, Temperature, speaker_of

if TYPE_CHECKING:
    from pandas import DataFrame

app = Typer()

Emotions = Annotated[str, Option(help="Comma-separated.")]
Stories = Annotated[Path | None, Option(help="A story table. Default: the bundled stories.")]
Count = Annotated[int | None, Option(help="How many stories to narrate. Default: 126; quick, 9.", min=1)]
Steered = Annotated[int | None, Option(help="How many of them to steer too. Default: 12; quick, 1.", min=0)]
TextModel = Annotated[str, Option(help="The model behind the text-only reader.")]
_RECORDINGS = "A manifest of the same words in several deliveries, with text and emotion."


def _shared(
    model: options.Model = None,
    layer: Annotated[int | None, Option(help="Push the stream after this many blocks. Default: 18.")] = None,
    scale: options.Scale = 0.25,
    quick: Annotated[bool, Option("--quick", help="A small trial, of a few minutes.")] = False,
    voice: options.Voice = None,
    seed: options.Seed = 0,
    out: options.Out = None,
    judge: Annotated[str | None, Option(help="Judge file, hub id or folder.")] = None,
    whisper: options.Whisper = None,
    temperature: Temperature = None,
    max_seconds: MaxSeconds = None,
    batch_size: BatchSize = None,
    device: options.Device = None,
    dtype: options.Dtype = None,
    as_json: options.Json = False,
) -> None:
    """The options of every emotion study."""


def _study(declared: Callable[..., None]) -> None:
    """Make a command of the library's `study_NAME`, with the declared options and the shared ones."""

    def command(**given: Any) -> None:
        import interp
        from interp.report.experiments import print_study
        from interp.studies.emotion.bench import Options

        speaker, sampling = speaker_of(given)
        passed = {name: given[name] for name in (*own, *Options.__annotations__) if name in given}
        result: DataFrame = getattr(interp, f"study_{declared.__name__}")(
            speaker, sampling=sampling, **passed
        )
        options.show(result, given["as_json"], print_study)

    own = inspect.signature(declared).parameters
    parameters = [*own.values(), *inspect.signature(_shared).parameters.values()]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    app.command(declared.__name__, help=declared.__doc__)(command)


@_study
def emotion(
    recordings: Annotated[Path | None, Option("--from", help=f"For `delivery`. {_RECORDINGS}")] = None,
    stories: Stories = None,
    count: Count = None,
    steered: Steered = None,
    text_model: TextModel = "all-MiniLM-L6-v2",
) -> None:
    """Run the sweep, the probes, separability and the four studies below."""


@_study
def override(emotions: Emotions = "happy,sad,angry") -> None:
    """Can steering beat the emotion of the words?"""


@_study
def arcs(
    stories: Stories = None,
    count: Count = None,
    steered: Steered = None,
    emotions: Emotions = "sad,happy,fear,surprise",
    text_model: TextModel = "all-MiniLM-L6-v2",
) -> None:
    """Do the states follow a story's arc, and does the voice?"""


@_study
def delivery(
    recordings: Annotated[Path, Argument(help=_RECORDINGS, metavar="MANIFEST")],
    emotions: Emotions = "sad,happy,fear",
    sets: options.Sets = None,
) -> None:
    """Is how words are said held apart from what they say?"""


@_study
def depth(emotions: Emotions = "sad,happy,fear,angry") -> None:
    """Does a push reach the output head, and move its tokens?"""
