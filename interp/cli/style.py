"""The command `study style`."""

import typer

app = typer.Typer()
