"""For `probe` and `separability`: the frames, labels and groups that a request means, and its folder."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from interp.activations.store import AUDIO, Store
from interp.errors import InterpError
from interp.files import digest
from interp.manifest import column
from interp.probes.labels import make_labels
from interp.probes.splits import FEWEST_GROUPS, make_design
from interp.runs import open_run
from interp.studies import frame_targets

TRACKS = ("pitch", "loudness")
JUDGED = ("intensity", "valence")
_PROVENANCE = (
    "model",
    "revision",
    "dtype",
    "fingerprint",
    "voice",
    "slot",
    "depth",
    "sampling",
    "steer",
    "edits",
)


@dataclass(frozen=True, eq=False)
class Labelled:
    """The `rows` of a store that have a label, and each one's label, group, clip and time."""

    rows: np.ndarray
    values: np.ndarray
    groups: np.ndarray
    clips: np.ndarray
    times: np.ndarray
    meta: dict[str, Any]


@dataclass(frozen=True)
class Question:
    """A target, and the groups to hold out. Columns of the manifest come before the built-in names."""

    target: str
    group: str | None = None
    classes: bool | None = None
    all_frames: bool = False
    drop_missing: bool = False
    judge: str | None = None
    device: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "target", self.target.strip().lower())

    def check(self, clips: pd.DataFrame) -> None:
        """Refuse what the labels alone show can't be answered. This takes no model."""
        target, group = self.target, self.group_name(clips)
        if target == group:
            raise InterpError(
                f"'{target}' can't be both read and held out; choose another group, such as clip."
            )
        if target == "phone" and target not in clips:
            column(clips, "text")
        if target not in (*clips, *TRACKS, *JUDGED, "phone") and not target.startswith("judge_"):
            known = dict.fromkeys(
                [*clips.columns.difference(["file", "path", "text"]), *JUDGED, *TRACKS, "phone"]
            )
            raise InterpError(f"There is no target '{target}'; choose from {', '.join(known)}.")
        named = [name for name in (target, group) if name in clips]
        for name in named:
            if (missing := clips[name].isna().sum()) and (not self.drop_missing or missing == len(clips)):
                raise InterpError(
                    f"{missing} of {len(clips)} clips have no {name}; "
                    "fill it in, or leave them out with --drop-missing."
                )
        known_clips = clips.dropna(subset=named)
        make_design(len(known_clips), self._groups(clips)[known_clips.index])
        if target in clips:
            make_labels(known_clips[target], len(known_clips), self.classes)

    def group_name(self, clips: pd.DataFrame) -> str:
        """By default whole speakers are held out, if there are enough of them."""
        if self.group is not None:
            name = self.group.strip().lower()
            return name if name == "clip" else str(column(clips, name).name)
        several = "speaker" in clips and clips["speaker"].nunique() >= FEWEST_GROUPS
        if several and self.target != "speaker":
            return "speaker"
        # Clips that a speaker made of one text are near copies of each other.
        made = "file" not in clips or clips["path"].astype(str).str.startswith(f"{AUDIO}/").all()
        repeats = "text" in clips and clips["text"].notna().all() and clips["text"].duplicated().any()
        return "text" if made and repeats else "clip"

    def label(self, store: Store, usable: pd.Series | None = None) -> Labelled:
        """Find or measure the labels. Only speech frames are used, unless `all_frames` is set."""
        self.check(store.clips)
        frames, clips = store.frames, store.frames["clip"].to_numpy()
        values, meta = self._values(store)
        groups = self._groups(store.clips)[clips]
        kept = values.notna().to_numpy() & (groups >= 0) & (frames["speech"].to_numpy() | self.all_frames)
        if not len(rows := np.flatnonzero(kept if usable is None else kept & usable.to_numpy())):
            raise InterpError(f"No frame has a value for {self.target}; check that the clips hold speech.")
        meta |= {
            "group": self.group_name(store.clips),
            "groups": len(np.unique(groups[rows])),
            "clips": len(np.unique(clips[rows])),
            "frames": len(rows),
        }
        middles = (frames["start"] + frames["end"]).to_numpy()[rows] / 2
        return Labelled(rows, values.iloc[rows].to_numpy(), groups[rows], clips[rows], middles, meta)

    def _groups(self, clips: pd.DataFrame) -> np.ndarray:
        """Each clip's group as a code, or -1. A file that is listed twice is one clip."""
        if (name := self.group_name(clips)) in clips:
            return pd.factorize(clips[name], sort=True)[0]
        return pd.factorize(clips.get("file", clips.index))[0]

    def _values(self, store: Store) -> tuple[pd.Series, dict[str, Any]]:
        if self.target in store.clips:
            return store.clips[self.target].iloc[store.frames["clip"]], {"labels": "manifest"}
        if self.target in TRACKS:
            return store.frames[self.target], {"labels": "measured"}
        if self.target == "phone":
            return frame_targets.phones(store), {"labels": "aligner"}
        values, meta = frame_targets.heard(store, self.target.removeprefix("judge_"), self.judge, self.device)
        return values, {"labels": "judge", **meta}


def as_store(store: Store | str | Path) -> Store:
    return store if isinstance(store, Store) else Store(store)


def provenance(store: Store, seed: int, shuffles: int) -> dict[str, Any]:
    made = {key: store.meta[key] for key in _PROVENANCE if key in store.meta}
    return made | {"store": str(store.folder), "judge": None, "seeds": [seed], "shuffles": shuffles}


def file_name(target: str) -> str:
    return re.sub(r"\W+", "_", target)


@contextmanager
def results_folder(
    store: Store, out: str | Path | None, kind: str, questions: Sequence[Question], settings: dict[str, Any]
) -> Iterator[Path]:
    """By default inside the store, under a name that other settings or labels would not share."""
    labels = digest(store.clips.drop(columns="file").to_json())
    asked = [
        {key: value for key, value in vars(question).items() if key != "device"} for question in questions
    ]
    settings = settings | {"states": digest(store.meta), "labels": labels, "questions": asked}
    name = f"{kind}-{file_name(questions[0].target)}-{digest(settings)[:6]}"
    with open_run(out or store.folder / "results" / name, kind, settings) as run:
        yield run.folder
