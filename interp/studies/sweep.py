"""A grid of steering doses, each with its controls, in a run folder that can be resumed and widened."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from interp.errors import InterpError
from interp.evaluators.judges import require_emotion
from interp.files import digest
from interp.models.loading import as_speaker
from interp.models.sampling import Sampling
from interp.models.speaker import Speaker
from interp.report.tables import write_tables
from interp.runs import check_free, open_run
from interp.steering.direction import Direction, check_scales
from interp.steering.doses import Dose, Layers, Scales, parse_layers, parse_scales
from interp.steering.finding import reference_clips
from interp.steering.sentences import bundled, tidy
from interp.steering.summary import findings, summarise
from interp.steering.targets import Target
from interp.studies.dosing.making import estimate, make_clips
from interp.studies.dosing.plan import CONTROLS, distinct, plan
from interp.workers import require_ray

Emotion = str | Path | Direction


def sweep(
    model: Speaker | str | None = None,
    emotions: Emotion | Sequence[Emotion] = "sad",
    layers: Layers = 18,
    scales: Scales = (0.1, 0.25, 0.5),
    *,
    texts: str | Sequence[str] | None = None,
    voices: str | Sequence[str | None] | None = None,
    seeds: int | Sequence[int] = 0,
    sampling: Sampling | None = None,
    controls: Sequence[str] = CONTROLS,
    prompting: bool = False,
    judges: str | Sequence[str] | None = None,
    whisper: str | None = None,
    similarity: bool = False,
    out: str | Path | None = None,
    csv: bool = False,
    batch_size: int | None = None,
    ray: str | bool | None = None,
    dry_run: bool = False,
) -> pd.DataFrame:
    """Speak each text unsteered, steered and with the controls, and return a row for each cell and condition.

    `attrs` holds the provenance, the run folder (`out`), the `window` and the `best` setting. A tuple
    among `layers` is pushed at once, and one among `scales` is a course over the clip.
    """
    speaker = as_speaker(model)
    sampling = sampling or speaker.sampling
    texts = bundled("test") if texts is None else tidy(texts)
    speaker.check_texts(texts)
    named_voices = list(dict.fromkeys(map(speaker.check_voice, _listed(voices))))
    seeds = list(dict.fromkeys(map(int, _listed(seeds))))
    grid = parse_layers(layers), parse_scales(scales)
    for layer in np.concatenate(grid[0]):
        speaker.check_layer(layer)
    check_scales(np.concatenate(grid[1]).tolist())
    targets = [Target(emotion, speaker, sampling) for emotion in _listed(emotions)]
    for judge, target in product(_listed(judges), targets):
        require_emotion(judge, target.emotion)
    if "random" not in controls:
        raise InterpError("A verdict needs the random control; add it to `controls`.")
    if ray:
        require_ray()
    takes = plan(
        targets, [Dose(*dose) for dose in product(*grid)], texts, named_voices, seeds, controls, prompting
    )
    clips = distinct(takes)

    settings = speaker.meta | {"sampling": asdict(sampling), "texts": texts, "seed": seeds[0]}
    if out is None:
        label = re.sub(r"\W+", "-", f"{Path(speaker.name).name}-{targets[0].name}")[:60]
        out = Path("runs", f"{label}-{digest([settings, [take.name for take in clips]])[:8]}")
    folder = Path(out).expanduser()
    meta = speaker.meta | {
        "device": str(speaker.device),
        "voices": named_voices,
        "seeds": seeds,
        "out": str(folder),
    }
    if dry_run:
        check_free(folder)
        result = pd.DataFrame([estimate(folder, speaker, clips, sampling)])
        result.attrs = meta
        return result

    # These take seconds to import, which a mistake shouldn't wait for.
    from interp.report.page import write_report
    from interp.studies.dosing.measuring import Panel

    with open_run(folder, "sweep", settings) as run:
        panel = Panel(
            _listed(judges),
            whisper,
            similarity,
            str(speaker.device),
            lambda v: reference_clips(speaker, v, sampling),
        )
        make_clips(run, speaker, clips, sampling, batch_size, ray)
        scored = panel.table(run, takes)
        result = summarise(scored)
        result.attrs = (
            meta | panel.meta | {"sampling": asdict(sampling), "texts": texts} | findings(scored, result)
        )
        write_tables(run.folder, result, scored, csv)
        write_report(run.folder)
    return result


def _listed(given: Any) -> list[Any]:
    return (
        [given]
        if given is None or isinstance(given, str | Path | Direction | int | np.integer)
        else list(given)
    )
