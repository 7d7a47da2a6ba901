"""The style study's parts on plain arrays: known answers, the paper's figures, and scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from interp.probes.clusters import COLLAPSED, coherence, eta_squared, style_clusters, top_variance
from interp.probes.holdout import Holdout
from interp.probes.suite import CLASSIFIERS, Suite
from interp.studies.style.arms import Arm, lengths, word_class
from interp.studies.style.cells import score_arm
from interp.studies.style.labelling import Labelling
from interp.studies.style.significance import friedman, over_speakers, with_cell_tests
from interp.studies.style.summary import speaker_tests, summarise
from interp.studies.style.utterances import split_speakers, with_context
from interp.studies.style.verdicts import verdicts

TABLE_IV = pd.DataFrame(
    [
        (0.233, 0.231, 0.297, 0.308, -0.058),
        (0.250, 0.260, 0.321, 0.351, -0.037),
        (0.248, 0.256, 0.484, 0.503, -0.038),
        (0.309, 0.272, 0.330, 0.352, -0.040),
        (0.213, 0.203, 0.234, 0.276, 0.004),
        (0.276, 0.302, 0.375, 0.406, -0.020),
    ],
    columns=["floor", "length", "tfidf", "embedding", "worst_increment"],
)


def speaker(texts, context=0, **columns):
    names = [f"{n:05d}" for n in range(len(texts))]
    table = pd.DataFrame({"path": names, "key": names, "text": texts, "speaker": "a", **columns})
    return split_speakers(table, context, seed=0)[0]


def scored(own, arm, states, seconds, erase=True):
    found = style_clusters(states, seconds, ~own.holdout.test, 12, erase=erase)
    about = {"speaker": "a", "model": "m", "depth": 7, "layer": 1, "collapsed": False}
    cell = Labelling(str(found.labels.tolist()), found.labels, found.distances, about)
    return next(score_arm(own, Arm(arm), [cell], "validation"))


def test_the_papers_table_iv_follows_from_its_rows():
    found = speaker_tests(TABLE_IV).set_index("test")
    assert found.loc["embedding - floor", ["mean", "p"]].astype(float).round(3).tolist() == [0.111, 0.016]
    assert found.loc["embedding - tfidf", ["mean", "p"]].astype(float).round(3).tolist() == [0.026, 0.016]
    assert round(found.loc["tfidf - floor", "mean"], 3) == 0.085
    assert found.loc["length - floor", "positive"] == 3
    assert round(found.loc["worst_increment", "p"], 2) == 0.98


def test_too_few_speakers_get_no_p_and_full_agreement_gets_a_w_of_one():
    assert np.isnan(over_speakers([1, 2, 3, 4])["p"]) and "too few" in over_speakers([1, 2, 3, 4])["note"]
    agreed = pd.DataFrame(np.arange(24).reshape(6, 4))
    assert friedman(agreed)["kendall_w"] == pytest.approx(1) and friedman(agreed)["chi2"] == pytest.approx(18)
    assert "too few" in friedman(agreed[:2])["note"]


def test_a_planted_word_is_found_and_shuffled_texts_give_no_lift():
    random = np.random.default_rng(0)
    styles = random.integers(12, size=800)
    states = random.normal(size=(12, 16))[styles] + 0.3 * random.normal(size=(800, 16))
    texts = [f"cue{style} word{random.integers(20)} word{random.integers(20)}" for style in styles]
    seconds = random.uniform(2, 9, 800)
    assert scored(speaker(texts), "tfidf", states, seconds)["lift_low"] > 0.6
    null = scored(speaker(random.permutation(texts)), "tfidf", states, seconds)
    assert null["lift_low"] < 0 < null["lift_high"] and abs(null["lift"]) < 0.1


def test_a_link_through_length_alone_vanishes_after_erasure():
    random = np.random.default_rng(0)
    words = random.integers(3, 40, 800)
    own, seconds = speaker(["la " * count for count in words]), words / 3
    curve = np.c_[np.log(seconds), np.sin(2 * np.log(seconds))] @ random.normal(size=(2, 16))
    states = 8 + curve + 0.1 * random.normal(size=(800, 16))
    assert scored(own, "length", states, seconds, erase=False)["lift_low"] > 0.3
    erased = scored(own, "length", states, seconds)
    assert erased["lift_low"] < 0 and abs(erased["lift"]) < 0.1


def test_the_partition_depends_on_neither_row_order_nor_the_test_rows():
    random = np.random.default_rng(0)
    states, seconds, training = random.normal(size=(300, 8)), random.uniform(1, 9, 300), np.arange(300) < 240
    first, order = style_clusters(states, seconds, training), random.permutation(300)
    assert (
        style_clusters(states[order], seconds[order], training[order]).labels == first.labels[order]
    ).all()
    states[240:], seconds[240:] = states[240:] + 5, 50
    assert (style_clusters(states, seconds, training).labels[:240] == first.labels[:240]).all()


@pytest.mark.parametrize("sessions", [None, 2, 10])
def test_context_and_sessions_never_cross_the_split(sessions):
    columns = {"session": np.arange(200) % sessions} if sessions else {}
    table = speaker([f"w{n:05d}" for n in range(200)], context=20, **columns).table
    part_of = dict(zip(table["text"], table["part"], strict=True))
    assert all({part_of[word] for word in row.input.split()} == {row.part} for row in table.itertuples())
    assert table["input"].str.len().min() >= 20 and set(part_of.values()) == {"train", "validation", "test"}
    tested = table["part"] == "test"
    assert not set(table["group"][tested]) & set(table["group"][~tested])
    assert tested.sum() == (100 if sessions == 2 else 40)
    assert with_context(["a", "b", "c", "d"], 5) == ["a b c", "a b c", "a b c", "b c d"]


def test_the_best_classifier_is_chosen_on_validation_rows_unless_asked():
    holdout = Holdout(np.arange(8) >= 6, np.arange(8) // 2 == 2)
    guesses = np.zeros((6, 4, 3), int)
    guesses[1, :2], guesses[4, 2:] = 1, 1
    assert [holdout.marks(guesses, np.ones(8, int), select)[1] for select in ("validation", "test")] == [1, 4]
    rows = np.arange(20_000)
    ((fit, new),) = Holdout(rows >= 16_000, rows < 3000).stages()
    assert len(fit) == 10_000 and len(new) == 7000 and not set(fit) & set(new)


@pytest.mark.parametrize(("rows", "thin"), [(300, False), (300, True), (20, False)])
def test_the_classifiers_agree_with_scikit_learns(rows, thin):
    random = np.random.default_rng(0)
    y = np.r_[np.arange(5), random.choice(5, rows + 95, p=[0.4, 0.3, 0.1, 0.1, 0.1])]
    x = 0.7 * random.normal(size=(5, 25))[y] + random.normal(size=(len(y), 25))
    x = np.where(x > 0.8, x, 0) if thin else x
    suite = Suite(*(sparse.csr_matrix(part) if thin else part for part in (x[:rows], x[rows:])))
    fit, new = np.split(StandardScaler().fit(x[:rows]).transform(x), [rows])
    for name, peer in (("ridge", RidgeClassifier()), ("lda", LinearDiscriminantAnalysis())):
        expected = peer.fit(fit, y[:rows]).decision_function(new)
        assert np.allclose(suite.scores(name, y[:rows]), expected, atol=2e-3, rtol=1e-3)
    expected = KNeighborsClassifier().fit(fit, y[:rows]).predict_proba(new)
    assert np.allclose(suite.scores("neighbours", y[:rows]), expected)
    for name, peer in (("forest", RandomForestClassifier), ("extra_trees", ExtraTreesClassifier)):
        one, other = (peer(random_state=seed).fit(fit, y[:rows]).predict_proba(new) for seed in (0, 1))
        # No further from scikit-learn's forest than that is from one with another seed.
        assert np.abs(suite.scores(name, y[:rows]) - one).mean() < 1.15 * np.abs(other - one).mean()


def test_geometry_tells_compact_clusters_and_a_collapsed_space():
    random = np.random.default_rng(0)
    labels, noise = np.arange(200) % 4, random.normal(size=(200, 64))
    silhouette, shuffled, separation = coherence(10 * np.eye(64)[labels] + noise, labels)
    assert silhouette > 0.5 and shuffled < 0 and separation > 2
    assert coherence(noise, labels)[2] == pytest.approx(1, abs=0.02)
    assert top_variance(noise[:, :3] @ noise[:3] + 0.1 * noise) > COLLAPSED > top_variance(noise)
    assert eta_squared([1, 3, 5, 7], list("aabb")) == pytest.approx(0.8)


def test_words_fall_into_one_class_or_the_other():
    text = "Well, I don’t really like concrete?"
    assert word_class(text, function=True) == ["well", ",", "i", "don't", "really", "like", "?"]
    assert word_class(text, function=False) == ["concrete"]
    assert lengths("A little concrete.") == (3, 18, 5)


@pytest.mark.parametrize(("kept", "verdict"), [(0.9, "holds"), (0.2, "holds in part"), (-0.1, "fails")])
def test_a_grid_gets_its_tables_and_verdicts(kept, verdict):
    arms = [("length", None, 0), ("tfidf", None, 0.7), ("content", None, 0.6), ("function", None, 0.2)]
    arms += [("embedding", name, gain) for name, gain in (("x", 0.9), ("y", 1.0), ("z", 1.1))]
    cells = pd.DataFrame(
        {"speaker": n, "model": model, "depth": depth, "arm": arm, "text_model": name, "floor": 0.25}
        | {
            "lift": (0.1 + n / 100) * gain * share * depth / 7,
            "floor_train": 0.25,
            "tested": 5000,
            "collapsed": False,
        }
        for n in range(6)
        for model, share in (("wave", 1), ("prosody", kept))
        for depth in (1, 3, 7)
        for arm, name, gain in arms
    )
    scores = ["top3", "f1", *(f"{metric}_{name}" for metric in ("top3", "f1") for name in CLASSIFIERS)]
    cells = cells.assign(**dict.fromkeys(scores, cells["floor"] + cells["lift"]))
    cells = with_cell_tests(cells.assign(silhouette=-0.1, silhouette_shuffled=-0.1, separation=1.0))
    assert [each["verdict"] for each in verdicts(cells, ["prosody"])] == ["holds", "fails", verdict]
    tables = summarise(cells)
    assert tables["depths"]["tfidf_share"].tolist() == pytest.approx([0.7] * 3)
    by_text = tables["factors"].query("factor == 'text_model'")
    assert by_text["kendall_w"].tolist() == pytest.approx([1] * 3)
    assert tables["depth_tests"].query("depths == '7 - 1'")["p"].tolist() == pytest.approx([2 / 64] * 2)
    assert tables["speakers"]["worst_lift"][0] == pytest.approx(min(0.09 * kept, 0.11 * kept))
    assert (cells.query("arm == 'length'")["p"] == 1).all()
