"""Simple things that may already explain a label, as features for the same linear reader."""

import numpy as np
from sklearn.preprocessing import SplineTransformer

from interp.probes.splits import Design, means_by


def curves(values: np.ndarray) -> np.ndarray:
    """A spline basis for each column, from which a linear reader can make any smooth function of it."""
    return SplineTransformer(n_knots=6).fit_transform(values)


def time_features(design: Design) -> np.ndarray:
    """Time in the clip, both as it is and as a share of the clip's length."""
    share = np.empty(len(design.times))
    for rows in design.members:
        times = design.times[rows]
        share[rows] = (times - times[0]) / ((times[-1] - times[0]) or 1)
    return curves(np.column_stack([design.times, share]))


def track_features(tracks: np.ndarray, design: Design) -> np.ndarray:
    """(frames, tracks) such as pitch and loudness: each frame's value, and its clip's mean and spread.

    A model hears the whole clip, so a fair baseline does too. A gap (NaN) is marked, and takes its clip's mean.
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
    return np.column_stack([curves(np.column_stack([filled, mean, spread])), known, share])
