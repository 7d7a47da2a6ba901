"""Simple things that may already explain a label, as features for the same linear reader."""

import numpy as np
from scipy.stats import rankdata
from sklearn.preprocessing import SplineTransformer

from interp.probes.splits import Design, means_by


def curves(values: np.ndarray) -> np.ndarray:
    """Each column with a spline basis, from which a linear reader can make any smooth function of it.

    The splines are on ranks: one that only an outlier reached would get a wild weight.
    """
    ranks = rankdata(values.round(6), axis=0)
    return np.column_stack([values, SplineTransformer(n_knots=6).fit_transform(ranks)])


def time_features(design: Design) -> np.ndarray:
    """Time in the clip, both as it is and as a share of the clip's length."""
    share = np.empty(len(design.times))
    for rows in design.members:
        times = design.times[rows]
        share[rows] = (times - times[0]) / ((times[-1] - times[0]) or 1)
    return curves(np.column_stack([design.times, share]))


def track_features(tracks: np.ndarray, design: Design) -> list[np.ndarray]:
    """Two sets from (frames, tracks) such as pitch and loudness: a plain one for few clips, and a rich one.

    A model hears the whole clip, so both have each clip's mean as well as each frame's value. A gap (NaN)
    takes that mean. The rich set adds each clip's spread, marks the gaps, and can bend.
    """
    known = np.isfinite(tracks)
    values = np.where(known, tracks, 0)
    overall = values.sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    share = means_by(design.clips, known)[design.clips]
    mean = overall + means_by(design.clips, known * (values - overall))[design.clips] / np.maximum(
        share, 1e-9
    )
    filled = np.where(known, values, mean)
    spread = np.sqrt(means_by(design.clips, (filled - mean) ** 2))[design.clips]
    rich = [curves(np.column_stack([filled, mean, spread])), known, rankdata(share, axis=0)]
    return [np.column_stack([filled, mean]), np.column_stack(rich)]
