"""The commands `score`, `judge fit` and `judge validate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from interp.cli import options

judge_app = Typer(help="Fit an emotion judge on your own labels, or test one.", no_args_is_help=True)

Manifest = Annotated[Path, Argument(help="CSV or JSON Lines with path and emotion, and speaker if known.")]
Split = Annotated[str | None, Option(help="Use only the rows with this value in their split column.")]


def score(
    clips: Annotated[list[str], Argument(help="Audio files, a folder or a manifest.")],
    judge: options.Judges = None,
    reference: Annotated[
        list[str] | None,
        Option(
            help="Neutral clips of the same voices, matched on speaker: file, folder or manifest. Repeatable."
        ),
    ] = None,
    timeline: Annotated[bool, Option("--timeline", help="Score 1 s windows, 0.25 s apart.")] = False,
    words: Annotated[bool, Option(help="Measure word error where there is text.")] = True,
    whisper: options.Whisper = None,
    language: Annotated[str, Option(help="Language of the text, such as de.")] = "en",
    similarity: Annotated[
        bool,
        Option("--similarity", help="Compare each voice with the reference. Needs the speechbrain extra."),
    ] = False,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Score audio: emotion, intensity, valence, word error and prosody."""
    from interp.evaluators import scoring
    from interp.report.judging import print_scores

    result = scoring.score(
        clips,
        judge=judge,
        reference=reference or None,
        timeline=timeline,
        words=words,
        whisper=whisper,
        language=language,
        similarity=similarity,
        device=device,
    )
    options.show(result, as_json, print_scores)


@judge_app.command()
def fit(
    manifest: Manifest,
    out: Annotated[Path, Option(help="The judge file to write.")] = Path("judge.safetensors"),
    split: Split = None,
    encoder: Annotated[str | None, Option(help="Whisper's hub id or folder. Default: whisper-small.")] = None,
    seed: options.Seed = 0,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Make a judge from labelled clips. Columns intensity and valence are learnt too."""
    from interp.evaluators.fitting import fit_judge
    from interp.report.judging import print_fit

    result = fit_judge(manifest, out, split=split, encoder=encoder, seed=seed, device=device)
    options.show(result, as_json, print_fit)


@judge_app.command()
def validate(
    manifest: Manifest,
    judge: options.Judges = None,
    split: Split = None,
    damage_clips: Annotated[int, Option(help="Neutral clips in the damage test; 0 skips it.", min=0)] = 48,
    seed: options.Seed = 0,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Test a judge: accuracy, calibration, intensity, and whether damage fools it."""
    from interp.evaluators.judges import BUNDLED, judge_emotions
    from interp.evaluators.validation import combined, validate_judge
    from interp.report.judging import print_validation
    from interp.report.terminal import print_json

    names = judge or [BUNDLED]
    for name in names:
        judge_emotions(name)  # a mistyped name fails before the first judge's minutes of work
    results = [
        validate_judge(manifest, name, split=split, damage_clips=damage_clips, seed=seed, device=device)
        for name in names
    ]
    if as_json:
        return print_json(combined(results))
    for result in results:
        print_validation(result.measures, result.confusion, result.damage)
