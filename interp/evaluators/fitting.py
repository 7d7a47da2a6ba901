"""Make a judge from labelled clips."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from interp import __version__
from interp.errors import InterpError
from interp.evaluators.examples import damage_shifts, listen
from interp.evaluators.fitted import WhisperListener
from interp.evaluators.heads import Examples, fit_head
from interp.evaluators.judge import DIMENSIONS
from interp.evaluators.judge_file import JudgeFile
from interp.evaluators.labelled import labelled_table, warn_of_problems
from interp.evaluators.measures import label_measures
from interp.evaluators.sources import Sounds
from interp.evaluators.voices import other_neutral_clips
from interp.files import cache_path, digest, file_digest
from interp.speech.prosody import PROSODY

ENCODER = "openai/whisper-small"
FOLDS = 5
FEWEST, MOST_LABELS, MOST_CLIPS = 5, 32, 50_000
_COLUMNS = ("path", "speaker", "text", "head", "judge", "clip", "time", "problem", "wer", "transcript")


def fit_judge(
    manifest: Sounds,
    out: str | Path,
    *,
    split: str | None = None,
    encoder: str | None = None,
    seed: int = 0,
    device: str | None = None,
) -> pd.DataFrame:
    """Fit a judge on the manifest's `emotion` labels, write it to `out`, and return cross-validated measures.

    `intensity` and `valence` are learnt from the rows that have them. Where speakers have neutral clips,
    the judge also gets a head that hears each clip against its voice. An interrupted fit resumes.
    """
    out = Path(out).expanduser()
    if out.exists():
        raise InterpError(f"{out} exists already; delete it, or choose another name with --out.")
    out.parent.mkdir(parents=True, exist_ok=True)
    table = labelled_table(manifest, split)
    table = table[table["emotion"].notna()].reset_index(drop=True)
    _check_labels(table)
    listener = WhisperListener(encoder or ENCODER, None, device)
    work = cache_path(
        "fitting", digest([str(out.resolve()), listener.checkpoint.revision, seed, __version__])
    )
    features, problems = listen(listener, table, seed, work)
    left_out = warn_of_problems(table, problems)
    usable = [problem is None for problem in problems]
    table, features = table[usable].reset_index(drop=True), features[usable]
    _check_labels(table)

    classes, names = pd.factorize(table["emotion"], sort=True)
    emotions = list(names)
    rated = [name for name in DIMENSIONS if name in table and table[name].nunique() > 1]
    by_speaker = table["group"].nunique() > 1 and "speaker" in table
    table["group"] = table["group"] if by_speaker else table.index
    groups = pd.factorize(table["group"])[0]
    folds = np.random.default_rng(seed).permutation(groups.max() + 1)[groups] % FOLDS
    ratings = table[rated].to_numpy(float)

    shifts = damage_shifts(listener, table, features[:, 0], seed)
    voices = np.where(table["emotion"] == "neutral", groups, -1) if by_speaker else np.full(len(table), -1)
    plain = fit_head(Examples(features, shifts, voices, classes, ratings, folds))
    fits = {"plain": (plain, table)}
    references = other_neutral_clips(table)
    rows = np.flatnonzero([len(others) for others in references])
    if np.bincount(classes[rows], minlength=len(emotions)).min() >= FEWEST and np.ptp(folds[rows]):
        # A damaged clip is heard against a clean reference, and an excerpt against excerpts.
        changes = np.array([features[n] - features[references[n]].mean(axis=0)[[0, 0, 2]] for n in rows])
        examples = Examples(
            changes, shifts, np.full(len(rows), -1), classes[rows], ratings[rows], folds[rows]
        )
        fits = {"reference": (fit_head(examples, plain.coordinates[rows]), table.iloc[rows]), **fits}

    source = listener.checkpoint
    JudgeFile(
        str(source.folder.resolve()) if Path(source.name).expanduser().is_dir() else source.name,
        source.revision,
        tuple(listener.encoder.layers),
        tuple(emotions),
        {name: (float(table[name].min()), float(table[name].max())) for name in rated},
        {name: fit.head for name, (fit, _) in fits.items()},
    ).save(out)
    shutil.rmtree(work, ignore_errors=True)

    measures = []
    for name, (fit, labels) in fits.items():
        scores = pd.DataFrame(np.c_[fit.probabilities, fit.ratings], labels.index, [*emotions, *rated])
        labels = labels[["emotion", "group", *rated]]
        measures += [
            {"head": name, **row} for row in label_measures(scores.assign(head=name), labels, emotions)
        ]
    result = pd.DataFrame(measures)
    result.attrs = {
        "judge": str(out),
        "judge_identity": file_digest(out),
        "model": source.name,
        "revision": source.revision,
        "seed": seed,
        "emotions": emotions,
        "clips": len(table),
        "clips_left_out": left_out,
        "grouped_by": "speakers" if by_speaker else "clips",
    }
    return result


def _check_labels(table: pd.DataFrame) -> None:
    counts = table["emotion"].value_counts()
    if not 2 <= len(counts) <= MOST_LABELS:
        raise InterpError(f"A judge needs 2 to {MOST_LABELS} emotions, not {len(counts)}; check that column.")
    if counts.min() < FEWEST:
        raise InterpError(
            f"'{counts.idxmin()}' has only {counts.min()} usable clips; give {FEWEST} or more, or drop it."
        )
    if taken := [label for label in counts.index if label in (*_COLUMNS, *DIMENSIONS, *PROSODY)]:
        raise InterpError(f"The label '{taken[0]}' is the name of another column of scores; rename it.")
    if len(table) > MOST_CLIPS:
        raise InterpError(f"A judge is fitted on at most {MOST_CLIPS:,} clips; take a sample.")
