"""The commands `steer`, `sweep`, `speak` and `direction`."""

import sys
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from interp.cli import options
from interp.cli.options import Layer, Scale, Text, TextFile, Voice, read_texts, show
from interp.errors import InterpError

if TYPE_CHECKING:
    from interp.models.sampling import Sampling
    from interp.models.speaker import Speaker

_EMOTION = "An emotion, a mix such as sad+0.5*fear, or a direction file."
Temperature = Annotated[float | None, Option(help="0 is greedy. Default: 0.6.")]
TopP = Annotated[float | None, Option(help="Default: 0.95.")]
TopK = Annotated[int | None, Option(help="0 is no limit. Default: 50.")]
Penalty = Annotated[float | None, Option(help="Default: 1.1 for Orpheus, 1 for Lyre.")]
Grammar = Annotated[bool, Option(help="Sample only the tokens that the frame's slot allows.")]
MaxSeconds = Annotated[
    float | None, Option(help="Cap each clip's frames at about this. Default: by its text.")
]
BatchSize = Annotated[int | None, Option(help="Clips made at once. Default: what memory allows.", min=1)]
Similarity = Annotated[bool, Option("--similarity", help="Measure whether the voice stays the same person.")]


def steer(
    context: Context,
    emotion: Annotated[str, Option(help=_EMOTION)] = "sad",
    layer: Layer = 18,
    scale: Scale = 0.25,
    model: options.Model = None,
    text: Text = None,
    text_file: TextFile = None,
    voice: Voice = None,
    seed: options.Seed = 0,
    out: options.Out = None,
    judge: options.Judges = None,
    whisper: options.Whisper = None,
    similarity: Similarity = False,
    temperature: Temperature = None,
    top_p: TopP = None,
    top_k: TopK = None,
    repetition_penalty: Penalty = None,
    grammar: Grammar = True,
    max_seconds: MaxSeconds = None,
    batch_size: BatchSize = None,
    device: options.Device = None,
    dtype: options.Dtype = None,
    as_json: options.Json = False,
) -> None:
    """Push a voice toward an emotion, and test the result against controls."""
    from interp.report.steering import print_steering
    from interp.studies.steer import steer

    texts = read_texts(text, text_file)
    speaker, sampling = speaker_of(context.params)
    result = steer(
        speaker,
        emotion,
        layer,
        scale,
        texts=texts,
        voice=voice,
        seed=seed,
        sampling=sampling,
        judges=judge or None,
        whisper=whisper,
        similarity=similarity,
        out=out,
        batch_size=batch_size,
    )
    show(result, as_json, print_steering)


def _read_settings(context: Context, file: Path | None) -> None:
    """A TOML file's keys are the long options, and become their defaults."""
    if file is None:
        return
    try:
        given = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InterpError(f"{file} is not TOML in UTF-8 ({error}); mend it.") from None
    known = {option.opts[0].removeprefix("--"): option for option in context.command.params}
    context.default_map = {}
    for key, value in given.items():
        if (option := known.get(key.lower().replace("_", "-"))) is None or key == "file":
            raise InterpError(
                f"{file} has the unknown key '{key}'; the keys are those of `interp sweep --help`."
            )
        values = value if isinstance(value, list) else [value]
        if option.name in ("out", "text_file"):
            values = [file.parent / Path(str(value)).expanduser()]
        words = [str(value) for value in values]
        context.default_map[str(option.name)] = words if option.multiple else ",".join(words)


def sweep(
    context: Context,
    file: Annotated[
        Path | None,
        Argument(
            help="A TOML file of these options, which the command line overrides.",
            is_eager=True,
            callback=_read_settings,
        ),
    ] = None,
    emotions: Annotated[str, Option(help=f"Comma-separated. {_EMOTION}")] = "sad",
    layers: Annotated[str, Option(help="Such as 14,18 or 10-22:4. 14+18 pushes both at once.")] = "18",
    scales: Annotated[str, Option(help="Such as -0.25,0.25. 0..0.5 rises over the clip.")] = "0.1,0.25,0.5",
    model: options.Model = None,
    text: Text = None,
    text_file: TextFile = None,
    voices: Annotated[str | None, Option("--voices", "--voice", help="Comma-separated.")] = None,
    seeds: Annotated[str, Option("--seeds", "--seed", help="Comma-separated.")] = "0",
    prompting: Annotated[
        bool, Option("--prompting", help='Add a baseline that says "Sadly, ..." unsteered.')
    ] = False,
    out: options.Out = None,
    csv: Annotated[bool, Option("--csv", help="Write the per-clip table as CSV too.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only estimate clips, disk space and time.")] = False,
    ray: options.Ray = None,
    judge: options.Judges = None,
    whisper: options.Whisper = None,
    similarity: Similarity = False,
    temperature: Temperature = None,
    top_p: TopP = None,
    top_k: TopK = None,
    repetition_penalty: Penalty = None,
    grammar: Grammar = True,
    max_seconds: MaxSeconds = None,
    batch_size: BatchSize = None,
    device: options.Device = None,
    dtype: options.Dtype = None,
    as_json: options.Json = False,
) -> None:
    """Steer over a grid of emotions, layers and scales. Run it again to resume or widen it."""
    from interp.report.steering import print_steering
    from interp.report.terminal import print_table
    from interp.studies.sweep import sweep

    if not all(seed.strip().isdecimal() for seed in seeds.split(",")):
        raise InterpError(f"'{seeds}' is not a list of seeds; write whole numbers such as 0,1,2.")
    texts = read_texts(text, text_file)
    speaker, sampling = speaker_of(context.params)
    result = sweep(
        speaker,
        emotions.split(","),
        layers,
        scales,
        texts=texts,
        voices=voices and voices.split(","),
        seeds=[int(seed) for seed in seeds.split(",")],
        sampling=sampling,
        prompting=prompting,
        judges=judge or None,
        whisper=whisper,
        similarity=similarity,
        out=out,
        csv=csv,
        batch_size=batch_size,
        ray=ray,
        dry_run=dry_run,
    )
    show(result, as_json, print_table if dry_run else print_steering)


def speak(
    context: Context,
    words: Annotated[
        list[str] | None, Argument(help="Texts to speak, each in quotes.", metavar="[TEXT]...")
    ] = None,
    text: Text = None,
    text_file: TextFile = None,
    out: Annotated[Path | None, Option(help="A .wav file or a folder. Default: runs/speech.")] = None,
    emotion: Annotated[str | None, Option(help=f"Steer. {_EMOTION}")] = None,
    layer: Layer = 18,
    scale: Scale = 0.25,
    model: options.Model = None,
    voice: Voice = None,
    seed: options.Seed = 0,
    temperature: Temperature = None,
    top_p: TopP = None,
    top_k: TopK = None,
    repetition_penalty: Penalty = None,
    grammar: Grammar = True,
    max_seconds: MaxSeconds = None,
    batch_size: BatchSize = None,
    device: options.Device = None,
    dtype: options.Dtype = None,
    as_json: options.Json = False,
) -> None:
    """Speak texts into WAV files, steered or not."""
    if not (texts := read_texts([*(words or []), *(text or [])], text_file)):
        raise InterpError("There is nothing to speak; give --text or --text-file.")
    if emotion is None and (layer, scale) != (18, 0.25):
        raise InterpError("--layer and --scale set the dose of an emotion; give --emotion too.")

    from interp.report.terminal import print_table
    from interp.studies.speak import speak_to_files

    speaker, sampling = speaker_of(context.params)
    result = speak_to_files(speaker, texts, out, emotion, layer, scale, voice, seed, sampling, batch_size)
    show(result, as_json, print_table)


def direction(
    context: Context,
    emotion: Annotated[str, Option(help="A bundled emotion, or a name for your own texts.")] = "sad",
    out: Annotated[Path | None, Option(help="Default: EMOTION.safetensors.")] = None,
    text: Annotated[
        list[str] | None, Option("--text", help="An emotional text of your own. Repeatable.")
    ] = None,
    text_file: TextFile = None,
    recordings: Annotated[
        Path | None, Option("--from", help="Use a manifest of recordings, with text and emotion, instead.")
    ] = None,
    sets: options.Sets = None,
    model: options.Model = None,
    voice: Voice = None,
    seed: options.Seed = 0,
    temperature: Temperature = None,
    top_p: TopP = None,
    top_k: TopK = None,
    repetition_penalty: Penalty = None,
    max_seconds: MaxSeconds = None,
    device: options.Device = None,
    dtype: options.Dtype = None,
    as_json: options.Json = False,
) -> None:
    """Find an emotion's direction at every layer, and save it."""
    from interp.report.terminal import print_table
    from interp.studies.speak import save_direction

    texts = read_texts(text, text_file)
    speaker, sampling = speaker_of(context.params)
    result = save_direction(speaker, emotion, out, texts, voice, seed, sampling, recordings, sets)
    show(result, as_json, print_table)
    print(f"Saved {result.attrs['out']}", file=sys.stderr)


def speaker_of(given: dict[str, Any]) -> tuple["Speaker", "Sampling"]:
    """The model and sampling that a command's options ask for. The first line printed names the model."""
    from interp.models.loading import as_speaker

    speaker = as_speaker(given["model"], given["device"], given["dtype"])
    sampling = replace(
        speaker.sampling, **{k: given[k] for k in vars(speaker.sampling) if given.get(k) is not None}
    )
    print(f"Model: {speaker}", file=sys.stderr if given["as_json"] else sys.stdout, flush=True)
    return speaker, sampling
