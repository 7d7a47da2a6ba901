"""Every emotion study in one run, with the dose sweep, the probes and separability."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Unpack

import pandas as pd

from interp.emotions import EMOTIONS
from interp.errors import InterpError
from interp.evaluators.sources import Sounds
from interp.models import texts
from interp.models.orpheus import Orpheus
from interp.models.speaker import Speaker
from interp.steering.sentences import bundled
from interp.steering.verdict import FEWEST_SENTENCES, MOST_WORDS_LOST
from interp.studies.capture import capture
from interp.studies.emotion import arcs, delivery, paper
from interp.studies.emotion.bench import Bench, Options
from interp.studies.emotion.depth import study_depth
from interp.studies.emotion.override import study_override
from interp.studies.emotion.stories import read_stories
from interp.studies.probe import probe
from interp.studies.separability import separability
from interp.studies.sweep import sweep

_QUICK_CLIPS = 4  # of each emotion, for the probes


def study_emotion(
    model: Speaker | str | None = None,
    *,
    stories: str | Path | None = None,
    count: int | None = None,
    steered: int | None = None,
    recordings: Sounds | None = None,
    text_model: str = texts.DEFAULT,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """A row for each headline figure and its control; on Orpheus also the paper's, and what differs.

    Each part has its own folder and page inside this one. `delivery` runs only if `recordings` are given.
    """
    bench = Bench(model, **options)
    speaker, results, skipped = bench.speaker, {}, {}
    read_stories(stories, count, bench.seed)
    texts.load_text_model(text_model)
    if recordings is None:
        skipped["delivery"] = "It needs recordings; give --from MANIFEST."
    else:
        delivery.choose_recordings(bench, recordings, delivery.EMOTIONS, None)
    emotions = [name for name in arcs.EMOTIONS if name in bench.heard][: 1 if bench.quick else None]
    if not emotions:
        raise InterpError(f"The judge has none of {', '.join(arcs.EMOTIONS)}; choose another.")

    asked = [str(stories), count, steered, str(recordings), text_model]
    with bench.open("emotion", [], asked) as run:
        results["sweep"] = swept = sweep(
            speaker,
            emotions,
            bench.layer,
            [round(factor * bench.scale, 6) for factor in (0.4, 1, 2)],
            texts=bundled("test")[: FEWEST_SENTENCES if bench.quick else None],
            voices=bench.voice,
            seeds=bench.seed,
            sampling=bench.sampling,
            judges=bench.judge,
            whisper=bench.whisper,
            out=run.folder / "sweep",
            batch_size=bench.batch_size,
        )
        for name, part in _probes(bench, run.folder).items():
            try:
                results[name] = part()
            except InterpError as error:  # such as speech that no aligner can follow
                warnings.warn(f"The part '{name}' is left out: {error}", stacklevel=2)
                skipped[name] = str(error)

        scale = _inside_window(swept, bench.scale)

        def part_of(name: str) -> Options:
            return options | {"scale": scale, "out": run.folder / name}

        results["override"] = study_override(speaker, **part_of("override"))
        results["arcs"] = arcs.study_arcs(
            speaker, stories, count=count, steered=steered, text_model=text_model, **part_of("arcs")
        )
        if recordings is not None:
            results["delivery"] = delivery.study_delivery(speaker, recordings, **part_of("delivery"))
        results["depth"] = study_depth(speaker, **part_of("depth"))

        result = paper.figures(results, bench)
        if not isinstance(speaker, Orpheus):
            result = result.drop(columns=["paper", "method_differs"])
        facts = {key: swept.attrs[key] for key in ("judge", "judges", "whisper")}
        facts |= {"parts": list(results), "skipped": skipped, "scale": scale}
        return bench.finish(run, "emotion", result, {}, facts)


def _probes(bench: Bench, folder: Path) -> dict[str, Callable[[], pd.DataFrame]]:
    count, early = _QUICK_CLIPS if bench.quick else None, bench.same_depth(7)
    said = pd.DataFrame(
        [(t, name) for name in EMOTIONS for t in bundled(name)[:count]], columns=["text", "emotion"]
    )
    layers = sorted({*bench.read_layers, early, bench.same_depth(14)})
    made = {"voice": bench.voice, "seed": bench.seed, "sampling": bench.sampling}
    store = capture(bench.speaker, out=folder / "states", texts=said, layers=layers, **made)  # type: ignore[arg-type]
    asked = {"seed": bench.seed, "judge": bench.judge, "device": str(bench.speaker.device)}
    return {
        "probe": lambda: probe(store, out=folder / "probe", **asked),  # type: ignore[arg-type]
        "separability": lambda: separability(store, layers=early, out=folder / "separability", **asked),  # type: ignore[arg-type]
    }


def _inside_window(swept: pd.DataFrame, scale: float) -> float:
    """The scale that was asked for, unless some emotion loses words there and none does at the lower one."""
    lost = swept[swept.condition == "steered"].groupby("scale").wer_change.max() > MOST_WORDS_LOST
    return float(lost.index[0]) if lost.iloc[1] and not lost.iloc[0] else scale
