"""The command line: arguments in, one library call, result out. Heavy imports wait inside the commands."""

import sys
import warnings

import typer

from interp.cli import check, emotion, fusion, outputs, probing, scoring, steering, style
from interp.errors import InterpError

app = typer.Typer(
    help="Probe and steer emotion inside speech models, with a control beside every number.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (steering.steer, steering.sweep, steering.speak, steering.direction):
    app.command()(command)
app.command()(scoring.score)
app.add_typer(scoring.judge_app, name="judge")
for reading in (probing.capture, probing.probe, probing.separability):
    app.command()(reading)
study = typer.Typer(help="Run a whole experiment, with its controls and its report.", no_args_is_help=True)
for family in (emotion, style, fusion):
    study.add_typer(family.app)
app.add_typer(study, name="study")
app.command()(outputs.report)
app.command()(outputs.export)
app.command()(check.check)


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app(_with_ray_address(sys.argv[1:]))
    except (InterpError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)


def _with_ray_address(words: list[str]) -> list[str]:
    """Typer has no option whose value may be left out, so a bare --ray becomes --ray=local here."""
    following = [*words[1:], "--"]
    return [
        "--ray=local" if word == "--ray" and after.startswith("--") else word
        for word, after in zip(words, following, strict=False)
    ]
