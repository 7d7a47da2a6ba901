"""The tests: over speakers, who are the unit of replication, and the nominal ones within a cell."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from interp.stats import holm

ALPHA = 0.05
# With fewer speakers than these, even full agreement can't give a p under 0.05.
FEWEST = {"greater": 5, "two-sided": 6, "friedman": 3}
PLACE = ["speaker", "model", "depth"]


def over_speakers(differences: ArrayLike, alternative: str = "greater") -> dict[str, Any]:
    """Wilcoxon's signed-rank test of one difference a speaker."""
    x = np.asarray(differences, float).round(12)  # so that ties are ties
    found = {"mean": float(x.mean()), "speakers": len(x), "positive": int((x > 0).sum()), "p": np.nan}
    if len(x) < FEWEST[alternative]:
        return found | {"note": _too_few(alternative)}
    return found | {
        "p": float(stats.wilcoxon(x, alternative=alternative).pvalue) if x.any() else 1.0,
        "note": "",
    }


def friedman(table: pd.DataFrame) -> dict[str, Any]:
    """Whether the columns differ, with a row a speaker. Of two columns, the p is Wilcoxon's."""
    speakers, levels = table.shape
    found = {"levels": levels, "speakers": speakers, "chi2": np.nan, "kendall_w": np.nan, "p": np.nan}
    if levels == 2:
        test = over_speakers(table.iloc[:, 1] - table.iloc[:, 0], "two-sided")
        return found | {"p": test["p"], "note": test["note"] or "two levels, so Wilcoxon's test"}
    if speakers < FEWEST["friedman"]:
        return found | {"note": _too_few("friedman")}
    varied = (table.nunique(axis=1) > 1).any()
    chi2, p = map(float, stats.friedmanchisquare(*table.to_numpy().T)) if varied else (0.0, 1.0)
    return found | {"chi2": chi2, "kendall_w": chi2 / (speakers * (levels - 1)), "p": p, "note": ""}


def _too_few(test: str) -> str:
    return f"too few speakers; the test needs {FEWEST[test]}"


def with_cell_tests(cells: pd.DataFrame) -> pd.DataFrame:
    """Add `p` against the floor and, for embeddings, the `increment` over TF-IDF and tests against arms.

    Each is corrected by Holm's method over the cells of one arm at one depth. They take the test rows to
    be independent, which neighbours in a recording are not.
    """
    cells, count = cells.copy(), cells["tested"]
    # A few test rows can miss the largest clusters by luck, and any arm would then seem to beat the floor.
    chance = cells[["floor", "floor_train"]].max(axis=1)
    cells["p"] = stats.binom.sf((cells["top3"] * count).round() - 1, count, chance)
    own = cells["top3"].where(cells["arm"] == "embedding")
    cells["increment"] = own - beside(cells, "tfidf", "top3")
    for name, arm, sides in (("p_increment", "tfidf", 2), ("p_length", "length", 1)):
        other = beside(cells, arm, "top3")
        share = (own + other) / 2
        z = (own - other) / np.sqrt(2 * share * (1 - share) / count).clip(lower=1e-12)
        cells[name] = sides * stats.norm.sf(z.abs() if sides == 2 else z)
    for name in ("p", "p_increment", "p_length"):
        cells[name] = cells.groupby(["arm", "depth"])[name].transform(holm)
    return cells


def beside(cells: pd.DataFrame, arm: str, name: str) -> pd.Series:
    """For each cell, a column of that reference arm on the same labels."""
    return cells[name].where(cells["arm"] == arm).groupby([cells[key] for key in PLACE]).transform("max")
