"""A manifest's utterances, speaker by speaker: their split, and the text that each arm sees."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from interp.activations.pooled import clip_key
from interp.errors import InterpError
from interp.evaluators.sources import Sounds
from interp.files import digest
from interp.probes.holdout import Holdout, held_out, runs_of, validation_rows
from interp.studies.capture import recordings

CONTEXT, FEWEST = 200, 30
PREPARED = ("recording", "start", "end")  # the columns of a manifest that was cut from long recordings


@dataclass(frozen=True, eq=False)
class Utterances:
    """One speaker's rows, in an order of their own. A row's `group` is its session, or its run of rows."""

    speaker: str
    table: pd.DataFrame
    holdout: Holdout
    grouped_by: str

    @property
    def key(self) -> str:
        """Of the clips and their split."""
        held = self.holdout
        return digest([list(self.table["key"]), held.test.tolist(), held.validation.tolist(), held.seed])


def read_utterances(manifest: Sounds) -> pd.DataFrame:
    """The rows that can be studied, each with its `speaker` and the `key` of its audio."""
    table = recordings(manifest)
    if "text" not in table or table["text"].isna().all():
        raise InterpError(
            "The clips have no text; add a 'text' column, or transcribe and cut them with "
            "`interp study style-prepare`."
        )
    table = named(table.assign(speaker=table.get("speaker", "all")), "speaker")
    table = leave_out(table, table["text"].fillna("").astype(str).str.strip() == "", "have no text")
    return large_enough(distinct(table.astype({"text": str})))


def named(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """The table with that column as text. No row may lack it."""
    if missing := table[name].isna().sum():
        raise InterpError(
            f"{missing} of {len(table)} clips have no {name}; fill it in, or delete those rows."
        )
    return table.astype({name: str})


def distinct(table: pd.DataFrame) -> pd.DataFrame:
    """Each clip once, with its `key` and a `path`. A second listing could fall on the split's other side."""
    table = table.assign(key=table["file"].map(clip_key))
    table["path"] = table.get("path", table["key"]).astype(str)
    return leave_out(table, table["key"].duplicated(), "repeat an earlier row's audio")


def leave_out(table: pd.DataFrame, unfit: pd.Series | np.ndarray, reason: str) -> pd.DataFrame:
    if unfit.any():
        example = f", such as {table['path'][unfit].iloc[0]}" if "path" in table else ""
        warnings.warn(f"Left out {unfit.sum()} of {len(table)} clips that {reason}{example}.", stacklevel=2)
    return table[~unfit]


def large_enough(table: pd.DataFrame) -> pd.DataFrame:
    small = table.groupby("speaker")["key"].transform("size") < FEWEST
    if small.all():
        raise InterpError(f"No speaker has {FEWEST} usable clips, the fewest that can be studied; give more.")
    return leave_out(table, small, f"are by a speaker with fewer than {FEWEST}")


def split_speakers(table: pd.DataFrame, context: int, seed: int) -> list[Utterances]:
    return [_split(str(name), rows, context, seed) for name, rows in table.groupby("speaker")]


def _split(speaker: str, rows: pd.DataFrame, context: int, seed: int) -> Utterances:
    if set(PREPARED) <= set(rows):
        rows = rows.sort_values(["recording", "start"], kind="stable")
    if "session" in rows and rows["session"].nunique() > 1:
        grouped_by, groups = "session", named(rows, "session")["session"].to_numpy(str)
    else:
        grouped_by, groups = "runs of rows", runs_of(len(rows)).astype(str)
    test = held_out(groups, seed)
    if (~test).sum() < FEWEST // 2:
        raise InterpError(
            f"The split by session leaves {speaker} only {(~test).sum()} clips to train on; "
            "give more sessions, or try another seed."
        )
    part = np.select([test, validation_rows(groups, test, seed)], ["test", "validation"], "train")
    rows = rows.assign(group=groups, part=part)
    together = [name for name in ("part", "group", "recording") if name in rows]
    padded = rows.groupby(together, dropna=False)["text"].transform(lambda t: with_context(list(t), context))
    rows = rows.assign(input=padded).sort_values(["path", "key"]).reset_index(drop=True)
    holdout = Holdout(rows["part"].eq("test").to_numpy(), rows["part"].eq("validation").to_numpy(), seed)
    return Utterances(speaker, rows, holdout, grouped_by)


def with_context(texts: list[str], characters: int) -> list[str]:
    """Each text after as many earlier ones as make it long enough, and then before later ones."""
    padded = []
    for place, text in enumerate(texts):
        before, after = place - 1, place + 1
        while len(text) < characters and before >= 0:
            text, before = f"{texts[before]} {text}", before - 1
        while len(text) < characters and after < len(texts):
            text, after = f"{text} {texts[after]}", after + 1
        padded.append(text)
    return padded
