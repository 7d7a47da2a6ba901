"""The command `study fusion`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Context, Option

from interp.cli import options

app = typer.Typer()


@app.command()
def fusion(
    context: Context,
    manifests: Annotated[
        list[Path],
        Argument(help="One for each corpus, with path, text, split and speaker.", metavar="MANIFEST..."),
    ],
    model: Annotated[str, Option(help="The frozen encoder: a short name, hub id or folder.")] = "hubert-base",
    epochs: Annotated[int, Option(help="Passes over the training clips, in each condition.", min=1)] = 20,
    auxiliary: Annotated[
        str | None, Option(help="A column of .npy files, (frames, features), to use in place of prosody.")
    ] = None,
    prosody_clips: Annotated[
        Path | None,
        Option(help="Audio for the prosody encoder. Default: the split prosody, or a tenth of train."),
    ] = None,
    prosody_epochs: Annotated[int, Option(help="Passes over the prosody clips.", min=1)] = 30,
    width: Annotated[
        int, Option(help="Of the projection, and of each direction of the BiLSTM.", min=1)
    ] = 512,
    batch_size: Annotated[int, Option(help="Clips in each step.", min=1)] = 8,
    rate: Annotated[float, Option(help="The peak learning rate.")] = 1e-3,
    language: Annotated[str, Option(help="Any but en keeps every letter, and spells no number out.")] = "en",
    seed: options.Seed = 0,
    seeds: Annotated[int, Option(help="Train each condition this often, from --seed on.", min=1)] = 1,
    states: Annotated[
        Path | None, Option(help="A folder for the frozen states, which runs can share.")
    ] = None,
    recompute: Annotated[
        bool, Option("--recompute", help="Store no states; compute them each time.")
    ] = False,
    out: Annotated[Path | None, Option(help="The run's folder. Default: one in runs/.")] = None,
    device: options.Device = None,
    dtype: options.Dtype = None,
    as_json: options.Json = False,
) -> None:
    """Does prosody help a recogniser beyond the fusion module that carries it? Run it again to resume."""
    from interp.report.fusion import print_fusion
    from interp.studies.fusion.study import study_fusion

    asked = {name: value for name, value in context.params.items() if name != "as_json"}
    options.show(study_fusion(**asked), as_json, print_fusion)
