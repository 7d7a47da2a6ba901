import numpy as np
import pandas as pd
import pytest

from interp import Clip, InterpError
from interp.studies.emotion import story_readers, tracking
from interp.studies.emotion.narration import sentence_edges
from interp.studies.emotion.stories import BUNDLED, read_stories


@pytest.fixture(scope="module")
def stories():
    table = read_stories(None)
    return table.assign(wanted=table.intensity, place=table.groupby("story").cumcount(), time=0.0)


def pairs(stories, read, seed=0):
    noise = np.random.default_rng(seed).normal(size=(3, len(stories)))
    table = stories.assign(read=read + 0.1 * noise[0], audio=noise[1], from_text=noise[2])
    return tracking.pair_table(table[table.held_out]).set_index(["pair", "shape"])


def test_a_planted_arc_is_found_in_the_read_alone(stories):
    found = pairs(stories, stories.wanted)
    read = found.loc["read-story", "all"]
    assert read.verdict == "tracks"
    assert min(read.r, read.r_detrended, read.r_beyond_text) > 0.8
    assert read.r_other_detrended < 0.4
    assert found.verdict["audio-story", "all"] == found.verdict["read-audio", "all"] == "no relation"


@pytest.mark.parametrize("drift", [lambda place: place, np.sqrt, np.square])
def test_pure_drift_is_not_an_arc(stories, drift):
    rising = stories[stories["shape"] == "rising"]
    read = pairs(rising, drift(rising.place)).loc["read-story", "rising"]
    assert read.r > 0.7
    assert read.r_other == pytest.approx(read.r, abs=0.05)
    assert read.verdict == "not beyond drift"


def test_a_read_that_only_repeats_the_text_has_nothing_beyond_it(stories):
    rng = np.random.default_rng(0)
    text = stories.wanted + rng.normal(0, 0.2, len(stories))
    table = stories.assign(from_text=text, read=text + rng.normal(0, 0.02, len(text)), audio=text)
    read = tracking.pair_table(table).set_index(["pair", "shape"]).loc["read-story", "all"]
    assert read.r_detrended_low > 0.5
    assert read.r_beyond_text_low < 0 < read.r_beyond_text_high


def test_readers_learn_from_training_stories_alone(stories):
    rng = np.random.default_rng(0)
    layers = {n: rng.normal(size=(len(stories), 20)).astype(np.float32) for n in range(3)}
    layers[1][:, 0] += 10 * stories.intensity
    layers[2][:, 0] += 100 * stories.intensity * stories.held_out
    read = story_readers.read_target(layers, stories, "intensity", 0, 0)
    scores = story_readers.held_out_scores(read.values, stories, "intensity", 0)
    assert read.layer == 1
    assert scores["r2_low"] < 0.92 < scores["r2_high"]
    assert scores["r2_shuffled_states"] < -0.5
    # With more features than sentences, a read of its own training rows would be near perfect.
    noise = story_readers.read_target({0: rng.normal(size=(len(stories), 600))}, stories, "intensity", 0, 0)
    assert tracking.correlation(noise.values[~stories.held_out], stories.intensity[~stories.held_out]) < 0.1


def test_a_planted_jump_is_found_and_noise_seldom_is(stories):
    rng = np.random.default_rng(0)
    after = stories.groupby("story").turn.cumsum()
    found = tracking.jump(stories.assign(read=after + rng.normal(0, 0.05, len(after))), "read", 0)
    assert (found["turns"], found["others"]) == (42, 168)
    assert found["jump"] == pytest.approx(0.95, abs=0.05)
    assert found["p"] < 0.001
    few = stories[stories.held_out & (stories["shape"] == "turning")]
    nulls = [tracking.jump(few.assign(read=rng.normal(size=len(few))), "read", 0)["p"] for _ in range(40)]
    assert np.mean(np.array(nulls) < 0.05) <= 0.125


def test_smoothness_is_lost_by_shuffling():
    from scipy.signal import lfilter

    found = tracking.smoothness(lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=(10, 400))), 0)
    assert list(found.r) == pytest.approx([0.8, 0], abs=0.04)


def test_sentence_times_come_from_alignment(speech):
    rate, texts = speech[0].rate, [clip.text for clip in speech]
    gaps = [np.zeros(round(seconds * rate), np.float32) for seconds in (2, 0, 0)]
    parts = [np.concatenate([gap, clip.audio]) for gap, clip in zip(gaps, speech, strict=True)]
    edges, aligned = sentence_edges(Clip(np.concatenate(parts), rate), texts)
    assert aligned
    assert edges[1:] == pytest.approx(np.cumsum([len(part) / rate for part in parts]), abs=0.25)
    assert not sentence_edges(Clip(np.zeros(rate, np.float32), rate), texts)[1]


def test_the_bundled_stories_are_balanced(stories):
    counts = stories.drop_duplicates("story").groupby(["shape", "held_out"]).size()
    assert list(counts) == [28, 14] * 3
    assert not stories.text.duplicated().any()
    assert list(read_stories(BUNDLED, 9).drop_duplicates("story").groupby("shape").held_out.sum()) == [1] * 3


def write_tales(path, **changes):
    votes = ["neutral", "Joy", "neutral", "sadness", "fear"] * 6
    rows = [
        {
            "story": tale,
            "sentence": n,
            "text": f"This is line {n} of a tale that runs on for a good long while.",
        }
        | {"emotion_a": vote, "emotion_b": "neutral" if n % 2 else vote}
        for tale in "abcdef"
        for n, vote in enumerate(votes)
    ]
    pd.DataFrame(rows[::-1]).assign(**changes).to_csv(path, index=False)
    return path


def test_long_stories_with_votes_become_passages_on_one_side_of_the_split(tmp_path):
    table = read_stories(write_tales(tmp_path / "tales.csv"))
    assert table.groupby("whole").held_out.nunique().max() == 1
    assert table.groupby("story").text.agg(lambda texts: len(" ".join(texts))).max() <= 600
    first = table[table.story == "a (1)"].head(5)
    assert list(first.intensity) == [0, 0.5, 0, 0.5, 1]
    assert list(first.valence) == [0, 0.5, 0, -0.5, -1]
    assert list(first.turn) == [False, False, False, True, False]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"emotion_a": "wistful"}, "the emotion 'wistful'"),
        ({"intensity": "high"}, "no number under intensity"),
        ({"split": ["train", "test"] * 90}, "in both splits"),
        ({"split": "dev"}, "'dev' under split"),
        ({"split": "train"}, "one held out"),
    ],
)
def test_a_bad_story_table_is_refused_with_the_cause(tmp_path, changes, cause):
    with pytest.raises(InterpError, match=cause):
        read_stories(write_tales(tmp_path / "tales.csv", **changes))
