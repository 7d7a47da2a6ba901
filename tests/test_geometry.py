"""Erasure and intrinsic dimension, on arrays whose right answers are known."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from interp import InterpError
from interp.probes import fit_eraser, intrinsic_dimension, ridge, separate
from interp.probes.splits import make_design


def speech_like(rng, frames=3000, width=40):
    """States that hold one of six phones and, apart from it, an emotion."""
    phones, emotion = rng.integers(6, size=frames), rng.normal(size=frames)
    X = rng.normal(size=(frames, width))
    X[:, :5] += 8 * np.eye(6, 5)[phones]
    X[:, 5] += 2 * emotion
    return X @ np.linalg.qr(rng.normal(size=(width, width)))[0] + 5, phones, emotion, np.arange(frames) // 20


def test_an_emotion_apart_from_the_phones_survives_their_erasure():
    X, phones, emotion, clips = speech_like(np.random.default_rng(0))
    found = separate(X, emotion, phones, clips)
    table = found.table.set_index("erased")
    assert list(table["rank"]) == [0, 5, 5, 5]
    assert table.r2[["none", "phones", "leace"]].to_numpy() == pytest.approx(0.8, abs=0.03)
    assert table.phone_accuracy[["none", "random"]].min() > 0.99
    assert (table.phone_accuracy - table.phone_floor)[["phones", "leace"]].max() < 0.01
    assert table.variance_removed["phones"] == pytest.approx(49.4 / 88.4, abs=0.02)
    assert found.overlap["share"] < 0.01 and found.overlap["share_chance"] == 5 / 40
    assert found.overlap["share_null_high"] < found.overlap["share_chance"]


def test_phones_in_disguise_do_not():
    X, phones, _, clips = speech_like(np.random.default_rng(1))
    found = separate(X, np.sin(phones), phones, clips, shuffles=0)
    r2 = found.table.set_index("erased").r2
    assert min(r2["none"], r2["random"]) > 0.75 and max(r2["phones"], r2["leace"]) < 0.01
    assert found.overlap["share"] > 0.8


@pytest.mark.parametrize(("method", "row"), [("means", "phones"), ("leace", "leace")])
def test_erasing_the_sums_equals_erasing_the_frames_of_the_training_groups(method, row, monkeypatch):
    monkeypatch.setattr(ridge, "PENALTIES", (0.3,))
    X, phones, emotion, clips = speech_like(np.random.default_rng(2), frames=400)
    X *= np.linspace(0.2, 3, 40)
    predicted = np.empty(400)
    for test in make_design(400, clips).fold_rows():
        train = np.setdiff1d(np.arange(400), test)
        erased = fit_eraser(X[train], phones[train], method)(X)
        model = make_pipeline(StandardScaler(), Ridge(0.3 * len(train))).fit(erased[train], emotion[train])
        predicted[test] = model.predict(erased[test])
    found = separate(X, emotion, phones, clips, shuffles=0).table.set_index("erased").r2[row]
    assert found == pytest.approx(1 - np.mean((emotion - predicted) ** 2) / emotion.var(), abs=1e-4)


def test_both_erasers_equalise_the_class_means_and_leace_moves_the_states_less():
    rng = np.random.default_rng(3)
    X, phones, _, _ = speech_like(rng)
    X = X @ rng.normal(size=(40, 40))
    plain, least = (fit_eraser(X, phones, method)(X) for method in ("means", "leace"))
    for erased in (plain, least):
        assert np.ptp([erased[phones == phone].mean(axis=0) for phone in range(6)], axis=0).max() < 1e-3
    assert np.mean((least - X) ** 2) < np.mean((plain - X) ** 2)


def manifold(rng, dimension, clips, frames):
    """A curved manifold in 32 dimensions, walked smoothly by each clip."""
    walks = gaussian_filter1d(rng.normal(size=(clips, frames + 80, dimension)), 10, axis=1)[:, 40:-40]
    latent = walks.reshape(-1, dimension) / walks.std()
    embedded = np.tanh(0.3 * latent @ np.linalg.qr(rng.normal(size=(32, dimension)))[0].T + 0.3)
    return embedded, np.arange(clips).repeat(frames)


@pytest.mark.parametrize("dimension", [2, 5, 10])
@pytest.mark.parametrize(("clips", "frames"), [(2500, 1), (420, 12)])
def test_manifolds_come_out_within_15_percent(dimension, clips, frames):
    found = intrinsic_dimension(*manifold(np.random.default_rng(dimension), dimension, clips, frames))
    for estimate in (found.twonn, found.mle, found.participation):
        assert estimate.value == pytest.approx(dimension, rel=0.15)
        assert estimate.low < estimate.value < estimate.high
    assert found.scales.distance.is_monotonic_increasing and found.scales.twonn[0] == found.value
    if frames > 1 and dimension > 2:
        assert found.all_frames["mle"].value < 0.6 * dimension


def test_the_all_frames_figures_are_the_textbook_ones():
    X, clips = manifold(np.random.default_rng(0), 4, 60, 40)
    distances = KDTree(X).query(X, 11)[0][:, 1:]
    spectrum = np.linalg.eigvalsh(np.cov(X.T))
    found = intrinsic_dimension(np.r_[X, X[:50]], np.r_[clips, clips[:50]]).all_frames
    assert found["mle"].value == pytest.approx(1 / np.log(distances[:, -1:] / distances[:, :-1]).mean(), 1e-3)
    assert found["participation"].value == pytest.approx(spectrum.sum() ** 2 / (spectrum**2).sum(), 0.01)


@pytest.mark.parametrize(
    ("X", "clips", "message"),
    [
        (np.eye(50), np.arange(50) // 10, "at least 20 clips"),
        (np.ones((50, 3)), None, "copies"),
        (np.full((50, 3), np.nan), None, "NaN"),
    ],
)
def test_dimension_refuses_what_it_cannot_measure(X, clips, message):
    with pytest.raises(InterpError, match=message):
        intrinsic_dimension(X, clips)
