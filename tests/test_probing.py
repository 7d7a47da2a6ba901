"""`capture`, `probe` and `separability` from end to end."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from listeners import hum, write_corpus, write_encoder

import interp
from interp import InterpError
from interp.probes import Reader
from interp.studies import frame_targets


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whisper")
    write_encoder(folder, "whisper")
    return interp.load(folder, "cpu")


@pytest.fixture(scope="module")
def store(model, manifest, tmp_path_factory):
    return interp.capture(model, manifest, tmp_path_factory.mktemp("store"), layers=[0, 1])


def test_probe_finds_what_is_audible_and_nothing_else(store, command):
    targets = [word for name in ("intensity", "luck", "emotion") for word in ("--target", name)]
    status, out, _ = command("probe", store.folder, *targets, "--group", "speaker", "--json")
    meta, rows = json.loads(out)["meta"], pd.DataFrame(json.loads(out)["rows"]).set_index("target")
    assert status == 0 and list(rows["layer"]) == [0, 1] * 3
    assert (rows.r2_low["intensity"] > 0.5).all() and (rows.p["intensity"] < 0.05).all()
    assert (rows.r2_prosody["intensity"] > 0.8).all()
    assert rows.loc["intensity", ["r2_shuffled_labels", "r2_shuffled_states"]].max(axis=None) < 0.05
    assert (rows.p["luck"] > 0.05).all() and (rows.accuracy > rows.floor + 0.2)["emotion"].all()
    assert meta["targets"]["luck"]["groups"] == 6 and meta["revision"] == store.meta["revision"]
    assert all(
        (Path(meta["out"]) / name).stat().st_size
        for name in ("curve.svg", "curve.png", "result.json", "report.html")
    )


def test_probe_captures_first_and_prints_the_grouped_figure_beside_a_split_by_frame(
    model, manifest, command, tmp_path
):
    words = "--model", model.name, "--layers", 1, "--split", "frame", "--shuffles", 5, "--out", tmp_path
    status, out, _ = command("probe", manifest, *words, "--target", "loudness")
    assert status == 0 and "grouped" in out and "clips leak" in out and "layer 0:" in out
    status, out, _ = command(
        "capture", manifest, "--model", model.name, "--layers", "0-1", "--out", tmp_path, "--json"
    )
    assert status == 0 and json.loads(out)["rows"][0]["clips"] == 24


def test_a_saved_reader_follows_a_new_clip(store, model, orpheus):
    path = interp.probe(store, "pitch", shuffles=0).attrs["targets"]["pitch"]["reader"]
    low, high = (interp.running_read(path, model, hum(0.6, hz, seed=99)) for hz in (160, 360))
    for read in (low, high):
        assert read["read"].median() == pytest.approx(read["pitch"].median(), abs=2.5)
    with pytest.raises(InterpError, match="other weights"):
        interp.running_read(path, orpheus, hum(1))


def test_separability_reports_erasure_and_dimension(store, command):
    status, out, _ = command("separability", store.folder, "--erase", "room", "--shuffles", 10)
    assert status == 0 and "null reader" in out
    saved = json.loads((Path(out.split()[-1]) / "result.json").read_text())
    rows = pd.DataFrame(saved["rows"]).set_index("erased")
    assert list(rows.index) == ["none", "phones", "random", "leace"] and list(rows["rank"]) == [0, 2, 2, 2]
    assert rows.share_chance["phones"] == 2 / 32 and rows.r2["none"] > 0.5
    assert rows.twonn_low["none"] < rows.twonn["none"] < 32 and len(saved["meta"]["scales"]) == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--target", "mood"], "no target 'mood'"),
        (["--target", "patchy"], "1 of 24 clips have no patchy"),
        (["--target", "phone"], "no 'text' column"),
        (["--group", "emotion"], "at least 3"),
        (["--group", "story"], "no 'story' column"),
        (["--target", "room", "--group", "room"], "both read and held out"),
        (["--layers", "3"], "no layer 3"),
        (["--voice", "tara"], "give --model"),
    ],
)
def test_a_mistake_gets_one_sentence_and_no_number(store, command, words, message):
    status, out, err = command("probe", store.folder, *words)
    assert (status, out) == (2, "") and message in err and err.count("\n") == 1


def test_a_wrong_target_fails_before_any_capture(model, manifest, command, tmp_path):
    assert command("probe", manifest, "--model", model.name, "--target", "mood", "--out", tmp_path)[0] == 2
    assert not any(tmp_path.iterdir())


def test_clips_without_a_label_can_be_left_out(store):
    assert (
        interp.probe(store, "patchy", drop_missing=True, shuffles=0).attrs["targets"]["patchy"]["clips"] == 23
    )


def test_lyre_has_per_frame_targets_and_its_readers_are_directions(lyre, speech, tmp_path, monkeypatch):
    store = interp.capture(lyre, speech, tmp_path, layers=[2])
    result = interp.probe(store, ["loudness", "judge_intensity"], shuffles=0)
    about = result.attrs["targets"]["loudness"]
    assert result.attrs["judge"] == "bundled" and np.isfinite(result.r2).all()

    reader, clip = Reader.load(about["reader"]), speech[0]
    push = interp.Direction.load(about["direction"]).at(2, 0.25)
    before, after = (interp.running_read(reader, lyre, clip, steer=steer)["read"] for steer in (None, push))
    assert (after > before).all()

    phones = frame_targets.phones(store)
    assert " K IH CH " in " ".join(phones[phones != phones.shift()].dropna())
    monkeypatch.setattr(frame_targets, "read_audio", None)
    assert frame_targets.phones(store).equals(phones)


def test_lyre_reads_recordings_and_counts_one_that_does_not_fit_its_text(lyre, speech, tmp_path):
    recording = interp.Clip(speech[0].audio, speech[0].rate, speech[0].text)
    wrong = interp.Clip(recording.audio[:16_000], recording.rate, " ".join(clip.text for clip in speech) * 2)
    with pytest.warns(UserWarning, match="1 of 2 clips gave no frames"):
        frames = interp.capture(lyre, [recording, wrong], tmp_path, layers=[1]).frames
    assert len(frames) == lyre.expected_frames(recording.text) and frames["start"].is_monotonic_increasing
    assert 0.7 * recording.seconds < frames["end"].max() <= recording.seconds + 0.02
