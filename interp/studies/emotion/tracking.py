"""How well one series follows another over a story's sentences, and the controls for that."""

from collections.abc import Sequence
from dataclasses import astuple

import numpy as np
import pandas as pd

from interp.stats import Interval, permutation_p, t_interval
from interp.steering.verdict import FEWEST_SENTENCES as FEWEST_STORIES
from interp.studies.emotion.bench import bounded

PAIRS = {
    "read-story": ("read", "wanted"),
    "audio-story": ("audio", "wanted"),
    "read-audio": ("read", "audio"),
}
_OTHERS = 20
_SHUFFLES = 10_000


def correlation(a: np.ndarray, b: np.ndarray, *given: np.ndarray) -> float:
    """Pearson's r with `given` partialled out: 0 if they explain all of either, NaN if one never varies."""
    columns = np.column_stack([a, b, np.ones(len(a)), *given]).astype(float)
    columns = columns[np.isfinite(columns).all(axis=1)]
    both, known = columns[:, :2], columns[:, 2:]
    if len(columns) < len(given) + 3 or (np.ptp(both, axis=0) == 0).any():
        return np.nan
    left = both - known @ np.linalg.lstsq(known, both)[0]
    return float(np.corrcoef(left.T)[0, 1]) if (left.std(axis=0) > 1e-6 * both.std(axis=0)).all() else 0.0


def mean_r(correlations: pd.Series) -> Interval:
    """The mean of those that are known, with its t interval, which ends at -1 and 1."""
    return Interval(*np.clip(astuple(t_interval(correlations.dropna())), -1, 1).tolist())


def pair_table(sentences: pd.DataFrame) -> pd.DataFrame:
    """Each pair's mean correlation within a story, for each shape and for all.

    `sentences` has `story` and `shape`, and the series `wanted`, `read`, `audio` and `from_text`.
    """
    stories = [own for _, own in sentences.groupby("story", sort=False)]
    shapes = [own["shape"].iloc[0] for own in stories]
    rows = []
    for pair, (first, second) in PAIRS.items():
        arcs, found = [own[second].to_numpy(float) for own in stories], []
        for n, own in enumerate(stories):
            rest = [m % len(stories) for m in range(n + 1, n + len(stories))]
            alike = [m for m in rest if shapes[m] == shapes[n]] or rest
            others = [arcs[m] for m in alike[:_OTHERS]]
            found.append(_against(own[first].to_numpy(float), arcs[n], others, own.from_text.to_numpy()))
        table = pd.DataFrame(found)
        for shape, own in [*table.groupby(np.array(shapes)), ("all", table)]:
            rows.append({"pair": pair, "shape": shape, **_summary(own.dropna(subset="r"))})
    return pd.DataFrame(rows)


def _against(
    a: np.ndarray, b: np.ndarray, others: Sequence[np.ndarray], text: np.ndarray
) -> dict[str, float]:
    position = np.linspace(0, 1, len(a))
    stretched = [np.interp(position, np.linspace(0, 1, len(other)), other) for other in others]

    def with_others(*given: np.ndarray) -> float:
        return pd.Series([correlation(a, other, *given) for other in stretched], dtype=float).mean()

    return {
        "r": correlation(a, b),
        "r_detrended": correlation(a, b, position),
        "r_other": with_others(),
        "r_other_detrended": with_others(position),
        "r_beyond_text": correlation(a, b, position, text),
    }


def _summary(stories: pd.DataFrame) -> dict[str, object]:
    r, detrended, beyond = (mean_r(stories[name]) for name in ("r", "r_detrended", "r_beyond_text"))
    own = t_interval((stories.r_detrended - stories.r_other_detrended).dropna())
    if len(stories) < FEWEST_STORIES:
        verdict = "too few stories"
    elif detrended.low > 0 and own.low > 0:
        verdict = "tracks"
    else:
        verdict = "not beyond drift" if r.low > 0 else "no relation"
    row = {"stories": len(stories), **bounded("r", r), **bounded("r_detrended", detrended)}
    row |= {name: stories[name].mean() for name in ("r_other", "r_other_detrended")}
    return row | bounded("r_beyond_text", beyond) | {"verdict": verdict}


def smoothness(reads: Sequence[np.ndarray], seed: int) -> pd.DataFrame:
    """The lag-one autocorrelation of each story's readings, in their order and shuffled in time."""
    rng = np.random.default_rng(seed)
    rows = []
    for order, series in (("as read", reads), ("shuffled", [rng.permutation(read) for read in reads])):
        found = pd.Series([correlation(read[:-1], read[1:]) for read in series if len(read)], dtype=float)
        rows.append({"order": order, "stories": found.count(), **bounded("r", mean_r(found))})
    return pd.DataFrame(rows)


def jump(sentences: pd.DataFrame, read: str, seed: int) -> dict[str, float]:
    """How much more the read changes at a turning sentence than at the others of its story.

    The interval is over stories. The p-value is one-sided, from moving each story's turns at random.
    """
    steps = sentences.assign(step=sentences.groupby("story")[read].diff().abs()).dropna(subset="step")
    stories = [own for _, own in steps.groupby("story", sort=False) if own.turn.nunique() == 2]
    rng, real, moved = np.random.default_rng(seed), [], []
    for own in stories:
        weights = np.where(own.turn, 1 / own.turn.sum(), -1 / (~own.turn).sum())
        real.append(weights @ own.step.to_numpy())
        moved.append(rng.permuted(np.tile(weights, (_SHUFFLES, 1)), axis=1) @ own.step.to_numpy())
    p = permutation_p([np.mean(real)], np.mean(moved, axis=0)[None])[0] if stories else np.nan
    turns = sum(int(own.turn.sum()) for own in stories)
    counts = {"turns": turns, "others": sum(map(len, stories)) - turns}
    return counts | bounded("jump", t_interval(real)) | {"p": p}
