"""Whether a dose moved the emotion, and nothing else explains it."""

from collections.abc import Sequence

import numpy as np

from interp.stats import t_interval

FEWEST_SENTENCES = 6
MOST_WORDS_LOST = 0.10


def confidence(cells: int) -> float:
    """The level of each interval that gives 95% over all cells together (Bonferroni)."""
    return 1 - 0.05 / cells


def verdict(
    shifts: np.ndarray, control_shifts: Sequence[np.ndarray], wer_rise: float, scale: float, cells: int = 1
) -> str:
    """The first verdict that applies. Each array has one value a sentence: its score minus its baseline's."""
    if len(shifts) < FEWEST_SENTENCES:
        return "too few sentences"
    if wer_rise > MOST_WORDS_LOST:
        return "words lost"
    sign, level = -1 if scale < 0 else 1, confidence(cells)
    effect = t_interval(sign * shifts, level)
    if effect.high < 0:
        return "reversed"
    if not effect.low > 0:
        return "no effect"
    if not all(t_interval(sign * (shifts - control), level).low > 0 for control in control_shifts):
        return "not specific"
    return "steered"
