"""From a manifest to the whole study: labels from the sound, guesses from the text, tests and a report."""

from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Any

import pandas as pd

from interp.activations.store import write_table
from interp.errors import InterpError
from interp.evaluators.sources import Sounds
from interp.files import digest
from interp.models.prosodic.encoder import ProsodyEncoder
from interp.models.texts import DEFAULT, TextModel, load_text_model
from interp.probes.clusters import CLUSTERS
from interp.progress import progress
from interp.report.page import write_report
from interp.report.style import CLUSTER_TABLE, EXAMPLES
from interp.report.tables import write_tables
from interp.runs import check_free, open_run
from interp.studies.style.arms import REFERENCE_ARMS, embedding_arm
from interp.studies.style.cells import score_arm
from interp.studies.style.labelling import Labelling, cluster_count, label_styles
from interp.studies.style.listening import (
    DEFAULT_MODEL,
    Models,
    chosen_depths,
    chosen_encoders,
    listed,
    listen,
)
from interp.studies.style.profiles import Labelled, profile_clusters, typical_clips
from interp.studies.style.significance import FEWEST, with_cell_tests
from interp.studies.style.summary import summarise
from interp.studies.style.utterances import (
    CONTEXT,
    PREPARED,
    Utterances,
    large_enough,
    read_utterances,
    split_speakers,
)
from interp.studies.style.verdicts import verdicts

KIND = "style"
OPTIMISTIC = "The best classifier was chosen on the test rows, as in the paper, so its scores are optimistic."


def study_style(
    manifest: Sounds,
    model: Models = DEFAULT_MODEL,
    text_model: str | Path | TextModel | Sequence[str | Path | TextModel] = DEFAULT,
    *,
    depth: int | Sequence[int] = 7,
    clusters: int | None = None,
    select: str = "validation",
    context: int | None = None,
    erase_length: bool = True,
    out: str | Path | None = None,
    seed: int = 0,
    int8: bool = False,
    device: str | None = None,
    dtype: str | None = None,
) -> pd.DataFrame:
    """A row for each speaker, encoder, depth and arm: how well the text tells a held-out clip's cluster.

    `attrs` has the `verdicts`, the `tables` over speakers, and `notes`. The same call resumes, and any
    call reuses the embeddings, clusterings and cells of earlier ones.
    """
    check_choices(select, out)
    if context is not None and context < 0:
        raise InterpError("The context is a number of characters; give 0 or more.")
    depths, table = chosen_depths(depth), read_utterances(manifest)
    if context is None:
        context = CONTEXT if set(PREPARED) <= set(table) else 0
    for own in (planned := split_speakers(table, context, seed)):
        cluster_count(clusters, (~own.holdout.test).sum(), own.speaker)
    encoders = chosen_encoders(model, device, dtype, int8)
    given = listed(text_model, "text model")
    readers = {
        m.name: m for m in (n if isinstance(n, TextModel) else load_text_model(n, device) for n in given)
    }
    settings = {
        "models": [encoder.meta for encoder in encoders],
        "text_models": [reader.meta for reader in readers.values()],
        "depths": depths,
        "clusters": clusters,
        "select": select,
        "context": context,
        "erase_length": erase_length,
        "seeds": [seed],
        "clips": digest([[own.speaker, own.key, own.table[["input", "group"]].to_json()] for own in planned]),
    }
    with open_run(out or Path("runs", f"style-{digest(settings)[:8]}"), KIND, settings) as run:
        pooled, table = listen(encoders, table)
        speakers = split_speakers(large_enough(table), context, seed)
        texts = [text for own in speakers for text in own.table["input"]]
        arms = [*REFERENCE_ARMS, *(embedding_arm(copy(reader), texts) for reader in readers.values())]
        rows, labelled = [], list[tuple[Utterances, Labelling]]()
        with progress("Cells", len(speakers) * len(pooled) * len(depths) * len(arms)) as advance:
            for own in speakers:
                styles = [label_styles(own, p, at, clusters, erase_length) for p in pooled for at in depths]
                labelled += [(own, cell) for cell in styles]
                for arm in arms:
                    for row in score_arm(own, arm, styles, select):
                        rows.append(row)
                        advance(1)
        result = with_cell_tests(pd.DataFrame(rows))
        tables = summarise(result) | {"clusterings": pd.DataFrame([cell.about for _, cell in labelled])}
        result.attrs = settings | {
            **provenance(settings["models"]),
            "text_model": ", ".join(readers),
            "optimistic": select == "test",
            "verdicts": verdicts(result, [e.name for e in encoders if isinstance(e, ProsodyEncoder)]),
            "notes": [OPTIMISTIC] * (select == "test")
            + _notes(tables["clusterings"], clusters, erase_length),
            "tables": {name: each.to_dict("records") for name, each in tables.items() if len(each)},
            "out": str(run.folder),
        }
        main = [(own, cell) for own, cell in labelled if cell.about["depth"] == depths[-1]]
        write_table(run.folder / CLUSTER_TABLE, profile_clusters(main))
        write_table(run.folder / EXAMPLES, typical_clips(main))
        write_tables(run.folder, result, _assignments(labelled))
        write_report(run.folder)
    return result


def check_choices(select: str, out: str | Path | None) -> None:
    if select not in ("validation", "test"):
        raise InterpError(f"A classifier can't be chosen on '{select}'; give validation or test.")
    if out is not None:
        check_free(Path(out).expanduser())


def provenance(models: Any) -> dict[str, Any]:
    return {key: ", ".join(meta[key] for meta in models) for key in ("model", "revision")} | {"judge": None}


def _assignments(labelled: Labelled) -> pd.DataFrame:
    tables = [
        own.table[["path", "text", "group", "part"]].assign(**cell.place, cluster=cell.labels)
        for own, cell in labelled
    ]
    return pd.concat(tables, ignore_index=True)


def _notes(clusterings: pd.DataFrame, clusters: int | None, erase_length: bool) -> list[str]:
    notes = [] if erase_length else ["Length was not erased, so the clusters are partly bins of duration."]
    if (count := clusterings["speaker"].nunique()) < FEWEST["greater"]:
        notes.append(
            f"There are too few speakers to test over them: {count}, where it takes {FEWEST['greater']}. "
            "The verdicts rest on nominal tests within cells, and speak of these speakers only."
        )
    if clusters is None and (fewest := clusterings["clusters"].min()) < CLUSTERS:
        notes.append(f"A speaker with few clips has fewer than {CLUSTERS} clusters, down to {fewest}.")
    if (clusterings["grouped_by"] != "session").any():
        notes.append("Where a speaker has no two sessions, runs of neighbouring rows stand in for them.")
    for (model, depth), own in clusterings[clusterings["collapsed"]].groupby(["model", "depth"]):
        notes.append(
            f"{model} is collapsed at depth {depth} for {len(own)} of {count} speakers: ten components hold "
            f"{own['top10_variance'].mean():.0%} of the variance. Try another depth."
        )
    return notes
