"""From the grid's cells to the paper's tables. Cells are averaged within a speaker first."""

from itertools import combinations

import numpy as np
import pandas as pd

from interp.probes.clusters import eta_squared
from interp.probes.suite import CLASSIFIERS
from interp.studies.style.significance import ALPHA, beside, friedman, over_speakers

FACTORS = ("speaker", "model", "text_model")
_COMPARISONS = (
    ("embedding", "floor"),
    ("embedding", "length"),
    ("embedding", "tfidf"),
    ("tfidf", "floor"),
    ("length", "floor"),
    ("content", "floor"),
    ("function", "floor"),
    ("content", "function"),
)


def summarise(cells: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Tables by name. All but those that compare depths are for the deepest."""
    main = deepest(cells)
    speakers = speaker_table(main)
    tables = {
        "speakers": speakers.reset_index(),
        "tests": speaker_tests(speakers),
        "classifiers": _classifiers(main),
        "models": _levels(main, "model"),
        "text_models": _levels(main, "text_model"),
        "factors": _factors(main),
    }
    if cells["depth"].nunique() > 1:
        tables |= {"depths": _depths(cells), "depth_tests": _depth_tests(cells)}
    return tables


def deepest(cells: pd.DataFrame) -> pd.DataFrame:
    return cells[cells["depth"] == cells["depth"].max()]


def embeddings(cells: pd.DataFrame) -> pd.DataFrame:
    return cells[cells["arm"] == "embedding"]


def speaker_table(cells: pd.DataFrame) -> pd.DataFrame:
    """The paper's Table IV: a row a speaker, with the floor, each arm's top-3 accuracy and the worst cell."""
    arms = cells.pivot_table("top3", "speaker", "arm", sort=False)
    own = embeddings(cells).groupby("speaker")
    worst = {"worst_increment": own["increment"].min(), "worst_lift": own["lift"].min()}
    return pd.concat([own["floor"].mean(), arms], axis=1).assign(increment=own["increment"].mean(), **worst)


def speaker_tests(speakers: pd.DataFrame) -> pd.DataFrame:
    """Wilcoxon's tests on a table such as `speaker_table`'s, for the columns that it has.

    They are one-sided, but for content against function words, where neither side is predicted.
    """
    rows = [
        {"test": f"{a} - {b}"} | over_speakers(speakers[a] - speakers[b], side)
        for a, b in _COMPARISONS
        if a in speakers and b in speakers
        for side in ["two-sided" if b == "function" else "greater"]
    ]
    worst = (name for name in ("worst_increment", "worst_lift") if name in speakers)
    return pd.DataFrame(rows + [{"test": name} | over_speakers(speakers[name]) for name in worst])


def _classifiers(cells: pd.DataFrame) -> pd.DataFrame:
    """Table V: the embeddings against the floor and against TF-IDF, with one classifier held fixed."""
    rows = []
    for name in (*CLASSIFIERS, "best"):
        top3, f1 = (metric if name == "best" else f"{metric}_{name}" for metric in ("top3", "f1"))
        gains = cells.assign(
            top3=cells[top3],
            f1=cells[f1],
            lift=cells[top3] - cells["floor"],
            increment=cells[top3] - beside(cells, "tfidf", top3),
            f1_increment=cells[f1] - beside(cells, "tfidf", f1),
        )
        means = (
            embeddings(gains).groupby("speaker")[["top3", "f1", "lift", "increment", "f1_increment"]].mean()
        )
        test = over_speakers(means["f1_increment"])
        rows.append({"classifier": name, **means.mean()} | {k: test[k] for k in ("positive", "p", "note")})
    return pd.DataFrame(rows)


def _levels(cells: pd.DataFrame, factor: str) -> pd.DataFrame:
    own = embeddings(cells)
    levels = own.assign(significant=own["p"] < ALPHA).groupby(factor, sort=False)
    means = levels[["floor", "top3", "lift", "increment", "f1", "silhouette", "separation"]].mean()
    return means.assign(cells=levels.size(), significant=levels["significant"].sum()).reset_index()


def _by_speaker(cells: pd.DataFrame, factor: str, measure: str) -> pd.DataFrame:
    return embeddings(cells).groupby(["speaker", factor])[measure].mean().unstack()


def _share(cells: pd.DataFrame, factor: str) -> float:
    own = embeddings(cells)
    return float(eta_squared(own["top3"], own[factor])[0])


def _factors(cells: pd.DataFrame) -> pd.DataFrame:
    """Each factor's share of the variance in top-3 accuracy, and whether the choice of model matters."""
    rows = []
    for factor in FACTORS:
        if (levels := embeddings(cells)[factor].nunique()) > 1:
            share = {"factor": factor, "variance_share": _share(cells, factor), "levels": levels}
            if factor == "speaker":
                rows.append(share | {"speakers": levels})
                continue
            for measure in ("lift", "increment", "f1"):
                rows.append(share | {"measure": measure} | friedman(_by_speaker(cells, factor, measure)))
    return pd.DataFrame(rows)


def _sound(cells: pd.DataFrame) -> pd.DataFrame:
    """Without the models that collapse for any speaker at any depth, so that the cells stay matched."""
    return cells[~cells["model"].isin(cells["model"][cells["collapsed"]])]


def _depths(cells: pd.DataFrame) -> pd.DataFrame:
    """Table VI."""
    rows, sound = [], embeddings(_sound(cells)).groupby("depth")["lift"].mean()
    for depth, same in cells.groupby("depth"):
        own, lifts = embeddings(same), same.groupby("arm")["lift"].mean()
        rows.append(
            {
                "depth": depth,
                **own[["floor", "top3", "lift", "increment", "f1", "separation"]].mean(),
                "lift_uncollapsed": sound.get(depth, np.nan),
                "speakers_positive": int((own.groupby("speaker")["lift"].mean() > 0).sum()),
                "speaker_share": _share(same, "speaker"),
                "tfidf_share": lifts["tfidf"] / lifts["embedding"] if lifts["embedding"] > 0 else np.nan,
                "length_lift": lifts["length"],
            }
        )
    return pd.DataFrame(rows)


def _depth_tests(cells: pd.DataFrame) -> pd.DataFrame:
    tables = {
        name: _by_speaker(cells, "depth", name) for name in ("floor", "top3", "lift", "f1", "separation")
    }
    if 0 < len(_sound(cells)) < len(cells):
        tables["lift_uncollapsed"] = _by_speaker(_sound(cells), "depth", "lift")
    rows = [{"measure": name, "depths": "all"} | friedman(table) for name, table in tables.items()]
    for name in ("lift", "f1"):
        for a, b in combinations(tables[name].columns, 2):
            test = over_speakers(tables[name][b] - tables[name][a], "two-sided")
            rows.append({"measure": name, "depths": f"{b} - {a}"} | test)
    return pd.DataFrame(rows)[["measure", "depths", "mean", "chi2", "kendall_w", "p", "note"]]
