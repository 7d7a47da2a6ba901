"""Targets that change within a clip and are costly to measure: phones, and what the judge hears.

They are measured when first asked for, and kept in the store.
"""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd

from interp.activations.store import Store, write_table
from interp.errors import InterpError
from interp.evaluators.judges import load_judge
from interp.evaluators.windows import TIMELINE_WINDOW
from interp.files import digest
from interp.manifest import column
from interp.progress import progress
from interp.speech.audio import read_audio
from interp.speech.clip import Clip

# A clip, its number, and the middle of each of its frames, to a row a frame.
Measure = Callable[[Clip, int, np.ndarray], pd.DataFrame]


def phones(store: Store) -> pd.Series:
    """The phone at the middle of each frame; missing where the aligner failed or lacks the word."""
    from interp.speech.align import align

    texts = column(store.clips, "text")

    def measure(clip: Clip, number: int, middles: np.ndarray) -> pd.DataFrame:
        try:
            spans = align(clip.audio, clip.rate, "" if pd.isna(texts[number]) else texts[number])
        except InterpError:
            return pd.DataFrame({"phone": [None] * len(middles)}, dtype="str")
        index = np.searchsorted(spans["end"], middles, side="right").clip(max=len(spans) - 1)
        return spans[["phone"]].iloc[index].astype("str")

    found = _measured(store, f"phones-{digest(texts.fillna('').tolist())}", "Aligning", measure)["phone"]
    failed = found.isna().groupby(store.frames["clip"]).all()
    if failed.all():
        raise InterpError("No clip could be aligned with its text; phones need English speech and its words.")
    if failed.any():
        warnings.warn(
            f"{failed.sum()} of {len(failed)} clips could not be aligned, and are left out.", stacklevel=3
        )
    return found


def heard(
    store: Store, output: str, judge: str | None, device: str | None
) -> tuple[pd.Series, dict[str, str]]:
    """One of the judge's outputs at each frame, between its second-long windows; and which judge it was."""
    listener = load_judge(judge, device)
    if output not in listener.outputs:
        raise InterpError(f"The judge has no '{output}'; choose from {', '.join(listener.outputs)}.")

    def measure(clip: Clip, number: int, middles: np.ndarray) -> pd.DataFrame:
        windows = listener.timeline([clip]).dropna(subset="head")
        if windows.empty:
            return pd.DataFrame(np.nan, range(len(middles)), list(listener.outputs))
        table = pd.DataFrame(
            {name: np.interp(middles, windows["time"], windows[name]) for name in listener.outputs}
        )
        nearest = windows["time"].to_numpy()[pd.Index(windows["time"]).get_indexer(middles, method="nearest")]
        return table.where(pd.Series(np.abs(middles - nearest) <= TIMELINE_WINDOW / 2), axis=0)

    found = _measured(store, f"judge-{digest(listener.identity)}", "Judging", measure)
    return found[output], {"judge": listener.name, "judge_identity": listener.identity}


def _measured(store: Store, name: str, label: str, measure: Measure) -> pd.DataFrame:
    parts = []
    with progress(label, len(store)) as advance:
        for shard, count in store.shards.items():
            if not (path := store.folder / "measures" / name / f"{shard}.parquet").exists():
                tables = [
                    measure(
                        read_audio(store.clips["file"][number]),
                        number,
                        (own["start"] + own["end"]).to_numpy() / 2,
                    )
                    for number, own in store.shard_frames(shard).groupby("clip")
                ]
                write_table(path, pd.concat(tables))
            parts.append(pd.read_parquet(path))
            advance(count)
    return pd.concat(parts, ignore_index=True)
