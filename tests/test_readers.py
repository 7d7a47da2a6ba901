"""Linear readers on arrays whose right answers are known."""

from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import r2_score
from sklearn.preprocessing import StandardScaler

from interp import InterpError
from interp.probes import Reader, fit_layers, fit_reader
from interp.probes.labels import FIRST_SWAP, make_labels, with_nulls
from interp.probes.ridge import PENALTIES
from interp.probes.splits import make_design
from interp.stats import jackknife, t_interval


def corpus(rng, count=40, width=8):
    """Smooth states that also give away their clip, as a speech model's do."""
    clips = np.repeat(np.arange(count), rng.integers(10, 30, count))
    smooth = 2 * gaussian_filter1d(rng.normal(size=(len(clips), width)), 2, axis=0)
    return smooth + rng.normal(size=(count, width))[clips], clips


def planted(rng, frames=6000, width=24, r2=0.6):
    X = rng.normal(size=(frames, width)) @ rng.normal(size=(width, width))
    signal = X @ rng.normal(size=width)
    y = signal / signal.std() * r2**0.5 + rng.normal(size=frames) * (1 - r2) ** 0.5
    return X, y, np.arange(frames) // 30


def test_a_planted_signal_gets_its_true_r2_and_the_controls_get_none():
    fit = fit_reader(*planted(np.random.default_rng(0)))
    assert fit.r2 == pytest.approx(0.6, abs=0.02)
    assert fit.r2_low < 0.6 < fit.r2_high < fit.r2_low + 0.06
    assert fit.r2_within == pytest.approx(0.6, abs=0.02)
    assert abs(fit.r2_shuffled_labels) < 0.01 and abs(fit.r2_shuffled_states) < 0.01
    assert fit.p == 1 / 101


def sklearn_fit(kind, X, y, penalty):
    scaler = StandardScaler().fit(X)
    model = kind(alpha=penalty * len(X)).fit(scaler.transform(X), y)
    return lambda new: model.predict(scaler.transform(new))


def test_nested_ridge_matches_scikit_learn():
    X, y, groups = planted(np.random.default_rng(1), frames=300, width=40)
    X = X * np.logspace(-2, 2, 40) + 100 * np.logspace(-2, 2, 40)
    X[:, 3], y = 7.0, 50 + 3 * y
    folds, expected = make_design(300, groups).folds, np.empty(300)

    def error(penalty, outer, inner):
        train, test = (folds != outer) & (folds != inner), folds == inner
        return np.sum((sklearn_fit(Ridge, X[train], y[train], penalty)(X[test]) - y[test]) ** 2)

    for outer in range(5):
        best = min(PENALTIES, key=lambda p: sum(error(p, outer, k) for k in range(5) if k != outer))
        train = folds != outer
        expected[~train] = sklearn_fit(Ridge, X[train], y[train], best)(X[~train])
    fit = fit_reader(X, y, groups, shuffles=3)
    assert fit.predictions == pytest.approx(expected, abs=2e-3)
    assert fit.r2 == pytest.approx(r2_score(y, expected), abs=1e-4)
    assert fit.reader(X) == pytest.approx(sklearn_fit(Ridge, X, y, fit.penalty)(X), abs=2e-3)


def test_classes_match_scikit_learn_and_stand_against_the_majority_floor():
    rng = np.random.default_rng(2)
    codes = rng.choice(3, 900, p=[0.6, 0.3, 0.1])
    X, y = rng.normal(size=(900, 6)) + 3 * np.eye(6)[codes], np.array(["sad", "happy", "angry"])[codes]
    fit = fit_reader(X, y, np.arange(900) // 10, shuffles=20)
    assert fit.floor == np.mean(y == "sad")
    assert fit.accuracy == np.mean(fit.predictions == y) > 0.9 and np.isnan(fit.r2)
    assert fit.shuffled_labels == pytest.approx(fit.floor, abs=0.02) and fit.p < 0.05
    assert (fit.reader(X) == sklearn_fit(RidgeClassifier, X, y, fit.penalty)(X)).all()


def test_labels_that_follow_clip_identity_fool_only_a_split_by_frame():
    rng = np.random.default_rng(3)
    X, clips = corpus(rng, width=64)
    row = fit_layers({0: X}, rng.normal(size=40)[clips], clips, split="frame").table.iloc[0]
    assert row.r2 > 0.7 and row.r2_grouped < 0.05 and row.p > 0.05 and np.isnan(row.r2_within)


@pytest.mark.parametrize("clock", ["seconds", "share"])
@pytest.mark.parametrize("noise", [0, 0.3])
def test_labels_that_only_drift_come_out_null(clock, noise):
    rng = np.random.default_rng(4)
    X, clips = corpus(rng)
    time = np.concatenate([np.arange(n) / (n - 1 if clock == "share" else 20) for n in np.bincount(clips)])
    X[:, 0] = time + 0.05 * rng.normal(size=len(time))
    row = fit_layers({0: X}, time + noise * rng.normal(size=len(time)), clips).table.iloc[0]
    assert row.r2 > 0.4 and row.p > 0.05 and row.r2_time > row.r2 - 0.01


def test_at_most_8_percent_of_200_null_data_sets_are_significant():
    """Labels and states are each smooth, and cluster by clip and by speaker, but have no link."""
    found = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        X, clips = corpus(rng, count=30, width=7)
        speakers = np.sort(np.r_[np.arange(10), rng.integers(10, size=20)])[clips]
        X += rng.normal(size=(10, 7))[speakers]
        curve = fit_layers(
            {1: X[:, :3], 2: X[:, 3:6]}, X[:, 6], speakers, clips=clips, shuffles=40, seed=seed
        )
        found.append(curve.table.p.min())
    assert np.mean(np.array(found) < 0.05) <= 0.08
    assert 0.35 < np.median(found) < 0.65


def test_a_swap_moves_whole_series_and_keeps_each_groups_clips_together():
    clips = np.repeat(np.arange(12), [4, 8, 6] * 4)
    half = np.concatenate([np.arange(n) >= n / 2 for n in np.bincount(clips)])
    design = make_design(len(clips), clips // 3, clips)
    labels = with_nulls(make_labels(2 * clips + half, len(clips), classes=True), design, 10, 0)
    for swapped in labels.restore(labels.series[:, FIRST_SWAP:]).astype(int).T:
        assert (swapped % 2 == half).all()
        donors = np.array([np.unique(swapped[clips == clip] // 2).item() for clip in range(12)])
        assert sorted(donors) == list(range(12))
        assert (np.ptp(donors.reshape(4, 3) // 3, axis=1) == 0).all()


def test_the_curve_finds_the_layer_and_the_baselines_find_simple_causes():
    rng = np.random.default_rng(5)
    X, y, clips = planted(rng, frames=1500)
    noise = rng.normal(size=X.shape)
    pitch = np.where(rng.random(1500) < 0.1, np.nan, np.exp(y / 3))[:, None]
    curve = fit_layers({2: noise, 5: X}, y, clips, prosody=pitch, layer0=noise)
    assert curve.reader.best == 5 and curve.best.value == pytest.approx(curve.table.r2[1])
    assert curve.table.p[0] > 0.05 > curve.table.p[1]
    assert curve.table.r2_prosody[0] > 0.8 and curve.table.r2_time[0] < 0.02
    assert curve.table.r2_layer0[0] == pytest.approx(curve.table.r2[0], abs=1e-5)


def test_near_copies_of_one_feature_still_fit():
    rng = np.random.default_rng(6)
    y = rng.normal(size=200)
    assert fit_reader(np.outer(y, rng.normal(size=300)), y, shuffles=0).r2 > 0.999


X, Y, GROUPS = planted(np.random.default_rng(7), frames=300, width=4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.where(X > 3, np.nan, X), Y, GROUPS), "NaN"),
        ((np.ones_like(X), Y, GROUPS), "same in every frame"),
        ((X[:, 0], Y, GROUPS), "shape"),
        ((X, np.full(300, 0.1), GROUPS), "constant"),
        ((X, ["sad"] * 300, GROUPS), "constant"),
        ((X, np.where(Y > 1, np.nan, Y), GROUPS), "labels are missing"),
        ((X, [None, "sad", "happy"] * 100, GROUPS), "100 of 300 labels are missing"),
        ((X, Y[:-1], GROUPS), "one for each"),
        ((X, Y, GROUPS % 2), "at least 3"),
    ],
)
def test_bad_input_gets_a_message_and_no_number(arguments, message):
    with pytest.raises(InterpError, match=message):
        fit_reader(*arguments)


def test_a_clip_may_not_straddle_groups():
    with pytest.raises(InterpError, match="two groups"):
        fit_reader(X, Y, GROUPS, clips=np.arange(300) // 40)


def test_a_reader_survives_its_file_and_never_overwrites(tmp_path):
    reader, path = fit_reader(X, Y, GROUPS, shuffles=0).reader, tmp_path / "reader.safetensors"
    reader.save(path)
    assert (Reader.load(path)(X) == reader(X)).all()
    with pytest.raises(InterpError, match="exists"):
        reader.save(path)
    with pytest.raises(InterpError, match="not a reader"):
        Reader.load(__file__)
    with pytest.raises(InterpError, match="width 4"):
        reader(X[:, :3])


def test_a_reader_of_format_1_still_loads():
    reader = Reader.load(Path(__file__).parent / "samples" / "reader-1.safetensors")
    assert reader([[1.0, 1.0]]) == pytest.approx([3.5]) and reader.meta == {"target": "intensity"}


def test_the_jackknife_of_a_mean_is_its_t_interval():
    found = jackknife(lambda t: t[..., 0] / t[..., 1], np.column_stack([Y[:7], np.ones(7)]))
    assert (found.low, found.high) == pytest.approx((t_interval(Y[:7]).low, t_interval(Y[:7]).high))
