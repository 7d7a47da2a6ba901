"""The command line: arguments in, one library call, result out. Heavy imports wait inside the commands."""

import sys
import warnings

import typer

from interp.errors import InterpError

app = typer.Typer(
    help="Probe and steer emotion inside speech models, with a control beside every number.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app()
    except (InterpError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
