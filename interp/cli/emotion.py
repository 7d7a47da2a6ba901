"""The command `study emotion`."""

import typer

app = typer.Typer()
