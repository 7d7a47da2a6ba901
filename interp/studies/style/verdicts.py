"""A verdict on each of the paper's three predictions, at the deepest depth that was run."""

from collections.abc import Collection

import pandas as pd

from interp.studies.style.significance import ALPHA, over_speakers
from interp.studies.style.summary import deepest, embeddings, speaker_table

PREDICTIONS = {
    "P1": "Text predicts the cluster past the floor and length, and embeddings add to the words.",
    "P2": "The clusters lie apart in the text's space.",
    "P3": "The link remains where the encoder can't hear the words.",
}
_KEPT = 0.5  # of the other encoders' lift


def verdicts(cells: pd.DataFrame, prosody_only: Collection[str]) -> list[dict[str, str]]:
    """Each is `holds`, `holds in part`, `fails` or `not tested`, with the figures behind it."""
    main = deepest(cells)
    found = (_predictable(main), _compact(embeddings(main)), _not_leaked(embeddings(main), prosody_only))
    return [
        {"prediction": name, "claim": claim, "verdict": verdict, "because": because}
        for (name, claim), (verdict, because) in zip(PREDICTIONS.items(), found, strict=True)
    ]


def _above(differences: pd.Series, cells: pd.DataFrame, p: str = "p") -> tuple[bool, str]:
    """By Wilcoxon's test or, with too few speakers for it, by a lead and a significant cell for each."""
    test = over_speakers(differences)
    if not test["note"]:
        return test["p"] < ALPHA, f"{test['mean']:+.3f} (p = {test['p']:.3f})"
    significant = cells[p] < ALPHA
    passed = test["positive"] == test["speakers"] and significant.groupby(cells["speaker"]).any().all()
    return passed, f"{test['mean']:+.3f} ({significant.sum()} of {len(cells)} cells significant)"


def _predictable(cells: pd.DataFrame) -> tuple[str, str]:
    table, own = speaker_table(cells), embeddings(cells)
    ahead = own.assign(p=own["p_increment"].where(own["increment"] > 0))
    floor, over_floor = _above(table["embedding"] - table["floor"], own)
    length, over_length = _above(table["embedding"] - table["length"], own, "p_length")
    words, over_words = _above(table["increment"], ahead)
    bags, bags_over_floor = _above(table["tfidf"] - table["floor"], cells[cells["arm"] == "tfidf"])
    in_part = (floor and length) or (bags and (table["tfidf"] > table["length"]).all())
    return "holds" if floor and length and words else "holds in part" if in_part else "fails", (
        f"Embeddings over the floor {over_floor}, over length {over_length}, over TF-IDF {over_words}; "
        f"TF-IDF over the floor {bags_over_floor}."
    )


def _compact(own: pd.DataFrame) -> tuple[str, str]:
    if (own := own.dropna(subset="silhouette")).empty:
        return "not tested", "All the clips fell in one cluster."
    positive = own["silhouette"] > 0
    return "holds" if positive.all() else "holds in part" if positive.any() else "fails", (
        f"The silhouette is above 0 in {positive.sum()} of {len(own)} cells, and averages "
        f"{own['silhouette'].mean():+.3f} ({own['silhouette_shuffled'].mean():+.3f} with labels shuffled)."
    )


def _not_leaked(own: pd.DataFrame, prosody_only: Collection[str]) -> tuple[str, str]:
    deaf = own["model"].isin(prosody_only)
    if not deaf.any():
        return "not tested", "Add a prosody-only model, which `interp study train-prosody-encoder` makes."
    lifts = own[deaf].groupby("speaker")["lift"].mean()
    remains, figure = _above(lifts, own[deaf])
    others = own[~deaf & ~own["collapsed"]].groupby("speaker")["lift"].mean()
    kept = (lifts / others[others > 0]).dropna() >= _KEPT
    because = f"The prosody-only lift is {figure}"
    if len(kept):
        because += f", and is at least half of the other encoders' for {kept.sum()} of {len(kept)} speakers"
    if own["collapsed"][deaf].any():
        because += ". Its layer is collapsed, which can hide a link"
    return "fails" if not remains else "holds" if kept.all() else "holds in part", because + "."
