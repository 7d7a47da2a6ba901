"""The command `study fusion`."""

import typer

app = typer.Typer()
