"""The commands `capture`, `probe` and `separability`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Context, Option

from interp.cli import options
from interp.cli.options import Layer, Scale, Text, TextFile, Voice, read_texts, show
from interp.errors import InterpError

if TYPE_CHECKING:
    from interp.activations.store import Store

_TARGET = "A manifest column; or per frame pitch, loudness, phone, judge_intensity or judge_valence."
Layers = Annotated[str | None, Option(help="Such as 0,6,12 or 0-24:4. Default: all.")]
Slot = Annotated[int | None, Option(help="Keep one token of a speaker's frame. Default: their mean.")]
Int8 = Annotated[bool, Option("--int8", help="Run an encoder in 8 bits: faster on a CPU, less exact.")]
Group = Annotated[str | None, Option(help="The column to hold out whole. Default: speaker, or else clip.")]
Shuffles = Annotated[int, Option(help="How often label series are swapped, for the null.", min=0)]
Classes = Annotated[bool, Option("--classes", help="Read a column of numbers as classes.")]
AllFrames = Annotated[bool, Option("--all-frames", help="Use quiet frames too.")]
DropMissing = Annotated[bool, Option("--drop-missing", help="Leave out clips that have no label.")]
Judge = Annotated[str | None, Option(help="Judge file, hub id or folder, for its targets.")]
_QUESTION = ("layers", "shuffles", "seed", "all_frames", "drop_missing", "judge", "device")


def capture(
    context: Context,
    source: Annotated[
        Path | None,
        Argument(
            help="A manifest or a folder of audio. Without one, a speaker speaks.", metavar="[MANIFEST]"
        ),
    ] = None,
    model: options.Model = None,
    out: Annotated[Path | None, Option(help="The store's folder. Default: one in runs/.")] = None,
    layers: Layers = None,
    text: Text = None,
    text_file: TextFile = None,
    voice: Voice = None,
    slot: Slot = None,
    emotion: Annotated[str | None, Option(help="Steer: an emotion, a mix, or a direction file.")] = None,
    layer: Layer = 18,
    scale: Scale = 0.25,
    seed: options.Seed = 0,
    int8: Int8 = False,
    ray: options.Ray = None,
    device: options.Device = None,
    dtype: options.Dtype = None,
    as_json: options.Json = False,
) -> None:
    """Store a model's states for each frame of recordings, or of its own speech. Run it again to resume."""
    if emotion is None and (layer, scale) != (18, 0.25):
        raise InterpError("--layer and --scale set the dose of --emotion; to choose layers, use --layers.")

    from interp.report.terminal import print_table
    from interp.studies.capture import summary

    show(summary(_capture(context.params, layers)), as_json, print_table)


def probe(
    context: Context,
    source: Annotated[
        Path | None,
        Argument(help="A store; or, with --model, a manifest to capture first.", metavar="[STORE]"),
    ] = None,
    target: Annotated[list[str] | None, Option(help=f"{_TARGET} Repeatable. Default: intensity.")] = None,
    group: Group = None,
    layers: Layers = None,
    split: Annotated[
        Literal["group", "frame"], Option(help="frame leaks, and is for reproducing papers.")
    ] = "group",
    shuffles: Shuffles = 100,
    classes: Classes = False,
    all_frames: AllFrames = False,
    drop_missing: DropMissing = False,
    judge: Judge = None,
    out: Annotated[
        Path | None, Option(help="Folder for the results or, with --model, for the store that holds them.")
    ] = None,
    seed: options.Seed = 0,
    model: Annotated[
        str | None, Option(help="Capture first, with this short name, hub id or folder.")
    ] = None,
    text: Text = None,
    text_file: TextFile = None,
    voice: Voice = None,
    slot: Slot = None,
    int8: Int8 = False,
    device: options.Device = None,
    dtype: options.Dtype = None,
    as_json: options.Json = False,
) -> None:
    """Read a target from every layer with a linear reader, beside its controls."""
    if model is None and (source is None or source.is_file()):
        raise InterpError("Give a store that `interp capture` made, or --model to capture one now.")
    if model is None and (text or text_file or voice or slot is not None or int8 or dtype):
        raise InterpError(
            "--text, --voice, --slot, --int8 and --dtype shape a new capture; give --model too."
        )

    from interp.report.probing import print_probe
    from interp.studies.probe import probe
    from interp.studies.questions import Question

    targets, store = target or ["intensity"], source
    if model is not None:
        asked = [Question(name, group, classes or None, all_frames, drop_missing, judge) for name in targets]
        store, out = _capture(context.params, layers and f"0,{layers}", asked).folder, None
    given = {name: context.params[name] for name in _QUESTION}
    result = probe(str(store), targets, group, split=split, classes=classes or None, out=out, **given)
    show(result, as_json, print_probe)


def separability(
    context: Context,
    store: Annotated[Path, Argument(help="A folder that `interp capture` made.")],
    target: Annotated[str, Option(help=_TARGET)] = "intensity",
    group: Group = None,
    layers: Annotated[str | None, Option(help="Such as 7 or 4-12:4. Default: the middle one.")] = None,
    erase: Annotated[str, Option(help="The classes to take out: phone, or a manifest column.")] = "phone",
    shuffles: Shuffles = 100,
    classes: Classes = False,
    all_frames: AllFrames = False,
    drop_missing: DropMissing = False,
    judge: Judge = None,
    out: options.Out = None,
    seed: options.Seed = 0,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Take the phones out of the states, and see whether a target can still be read."""
    from interp.report.probing import print_separability
    from interp.studies.separability import separability

    given = {name: context.params[name] for name in _QUESTION}
    result = separability(store, target, group, erase=erase, classes=classes or None, out=out, **given)
    show(result, as_json, print_separability)


def _capture(given: dict[str, Any], layers: str | None, questions: Any = ()) -> "Store":
    """The store that a command's options ask for. Questions that its labels can't answer fail first."""
    from interp.models.loading import as_speaker, load
    from interp.steering.targets import Target
    from interp.studies.capture import capture, source_table

    texts, push = read_texts(given["text"], given["text_file"]), None
    model = load(given["model"], given["device"], given["dtype"])
    table = source_table(model, given["source"], texts)
    for question in questions:
        question.check(table)
    if given.get("emotion"):
        speaker = as_speaker(model)
        speaker.check_layer(given["layer"])
        direction = Target(given["emotion"], speaker, speaker.sampling).direction(
            speaker.check_voice(given["voice"])
        )
        push = direction.at(given["layer"], given["scale"])
    passed = {name: given[name] for name in ("out", "slot", "voice", "seed", "int8")}
    return capture(
        model, given["source"], texts=texts, layers=layers, steer=push, ray=given.get("ray"), **passed
    )
