"""From manifests to the three conditions' word errors, their differences, the diagnostics and the page."""

from collections.abc import Callable
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd

from interp.errors import InterpError
from interp.files import digest
from interp.models.encoders import Encoder
from interp.models.fusion_prosody import ProsodyEncoder
from interp.models.loading import load
from interp.report.page import write_report
from interp.report.tables import write_tables
from interp.runs import Run, check_free, open_run
from interp.studies.fusion import comparison, corpora
from interp.studies.fusion.auxiliary import Auxiliary, Feature
from interp.studies.fusion.corpora import Manifest, Manifests
from interp.studies.fusion.holding import probe_auxiliary
from interp.studies.fusion.prosody import represent, score_prosody, train_prosody
from interp.studies.fusion.recognition import CONDITIONS, Corpus, Recipe, run_condition
from interp.studies.fusion.states import States

KIND, FORMAT = "fusion", 1
_SCORED_CLIPS = 60  # on which the prosody encoder is scored


def study_fusion(
    manifests: Manifests,
    model: Encoder | str | Path = "hubert-base",
    *,
    epochs: int = 20,
    auxiliary: str | Feature | None = None,
    prosody_clips: Manifest | None = None,
    prosody_epochs: int = 30,
    width: int = 512,
    batch_size: int = 8,
    rate: float = 1e-3,
    language: str = "en",
    seed: int = 0,
    seeds: int = 1,
    states: str | Path | None = None,
    recompute: bool = False,
    device: str | None = None,
    dtype: str | None = None,
    out: str | Path | None = None,
) -> pd.DataFrame:
    """A row for each corpus and condition (baseline, null, learned). The same call resumes.

    Each manifest is a corpus, with `text`, and `train` or `test` as its `split`. The `auxiliary` input is a
    prosody encoder's representation, unless it names a column of .npy files, or is a function from a Clip
    to (frames, features). `attrs` has the tables `inputs`, `residuals`, `probe`, `prosody` and `problems`.
    """
    recipe = Recipe(epochs, width, batch_size, rate)
    if min(seeds, prosody_epochs) < 1 or seed < 0:
        raise InterpError("Give seeds and prosody epochs of at least 1, and a seed of 0 or more.")
    if auxiliary is not None and prosody_clips is not None:
        raise InterpError("Another auxiliary input needs no prosody encoder; leave out the prosody clips.")
    if recompute and states is not None:
        raise InterpError("--recompute stores no states; leave out either it or --states.")
    if out is not None:
        check_free(Path(out).expanduser())
    feature, column = (None, auxiliary) if isinstance(auxiliary, str) else (auxiliary, None)
    clips = corpora.read_corpora(manifests, language, column, prosody_clips)
    encoder = load(model, device, dtype) if isinstance(model, str | Path) else model
    if not isinstance(encoder, Encoder):
        raise InterpError(f"{encoder.name} is not an encoder; choose one such as hubert-base.")
    if auxiliary is None:
        clips = corpora.set_aside(corpora.screen(clips, encoder), seed)
    else:
        clips = corpora.screen(clips[clips["split"] != "prosody"], encoder)
    corpora.warn_of_problems(clips)
    heard = clips[clips["used"] & (clips["split"] != "prosody")]
    tables = {name: part.reset_index(drop=True) for name, part in heard.groupby("corpus", sort=False)}
    given = {} if auxiliary is None else {name: Auxiliary(part, feature) for name, part in tables.items()}

    settings = encoder.meta | asdict(recipe) | {"study_format": FORMAT, "seed": seed}
    settings["clips"] = digest(
        clips[clips["used"]][["corpus", "sound", "words", "split", "speaker"]].to_json(orient="values")
    )
    settings |= (
        {"features": [each.key for each in given.values()]} if given else {"prosody_epochs": prosody_epochs}
    )
    folder = Path(out).expanduser() if out else Path("runs", f"fusion-{digest(settings)[:8]}")
    stores = (
        Path(states).expanduser() if states else folder / "states" if out else Path("runs", "fusion-states")
    )
    with open_run(folder, KIND, settings) as run:
        for left_by_a_kill in run.folder.glob("models/.partial-*"):
            left_by_a_kill.unlink()

        @cache
        def prosody() -> ProsodyEncoder:
            files = list(clips["file"][clips["used"] & (clips["split"] == "prosody")])
            return train_prosody(
                files, prosody_epochs, seed, encoder.device, folder / "models/prosody.safetensors"
            )

        def inputs_of(name: str) -> Auxiliary:
            return given.get(name) or Auxiliary(tables[name], partial(represent, prosody()))

        test = heard["file"][heard["split"] == "test"]
        scored = list(test.sample(min(len(test), _SCORED_CLIPS), random_state=seed))
        cues = [] if given else _once(run, "prosody", lambda: score_prosody(prosody(), scored))
        parts = {}
        for number, (name, table) in enumerate(tables.items()):
            corpus = Corpus(
                name, States(encoder, table, None if recompute else stores), cache(partial(inputs_of, name))
            )
            parts[name] = _study_corpus(run, f"corpus{number}", corpus, recipe, range(seed, seed + seeds))

        def joined(key: str) -> pd.DataFrame:
            found = pd.concat({name: part[key] for name, part in parts.items()}, names=["corpus", None])
            return found.reset_index(level=0).reset_index(drop=True)

        result = comparison.corrected(joined("rows"))
        result.attrs = {
            **encoder.meta,
            **asdict(recipe),
            "auxiliary": "prosody"
            if auxiliary is None
            else column or getattr(feature, "__name__", "function"),
            "language": language,
            "judge": None,
            "seeds": list(range(seed, seed + seeds)),
            "draws": comparison.DRAWS,
            "data": corpora.summary(clips).to_dict("records"),
            "problems": clips.loc[
                clips["problem"] != "", ["corpus", "path", "split", "problem", "used"]
            ].to_dict("records"),
            "prosody": cues,
            **{key: joined(key).to_dict("records") for key in ("inputs", "residuals", "probe", "training")},
            "out": str(folder),
        }
        write_tables(folder, result, joined("clips"))
        write_report(folder)
    return result


def _study_corpus(
    run: Run, stem: str, corpus: Corpus, recipe: Recipe, seeds: range
) -> dict[str, pd.DataFrame]:
    records = {}
    for seed in seeds:
        for condition in CONDITIONS:
            unit = f"{stem}-{condition}-seed{seed}"
            checkpoint = run.folder / "models" / f"{unit}.safetensors"
            records[condition, seed] = _once(
                run, unit, partial(run_condition, corpus, condition, seed, recipe, checkpoint)
            )
    errors = comparison.word_errors(corpus, records)
    rows, inputs = comparison.compare(errors, records, seeds[0])
    sizes = [
        (condition, layer, size)
        for (condition, _), record in records.items()
        for layer, size in enumerate(record["residuals"], 1)
    ]
    residuals = pd.DataFrame(sizes, columns=["condition", "layer", "residual"])
    training = [(*key, record["losses"], record["states"]) for key, record in records.items()]
    return {
        "rows": rows,
        "inputs": inputs,
        "residuals": residuals.groupby(["condition", "layer"], sort=False, as_index=False).mean(),
        "probe": pd.DataFrame(_once(run, f"{stem}-probe", partial(probe_auxiliary, corpus, seeds[0]))),
        "training": pd.DataFrame(training, columns=["condition", "seed", "losses", "states"]),
        "clips": errors,
    }


def _once(run: Run, unit: str, work: Callable[[], Any]) -> Any:
    if (record := run.record(unit)) is None:
        run.finish(unit, record := work())
    return record
