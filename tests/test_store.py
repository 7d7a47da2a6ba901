"""The store: plain files, exact contents, no overflow, and resuming."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from listeners import hum, write_corpus, write_encoder

import interp
from interp import InterpError, Patch, Store, read_states
from interp.studies import capture as capturing


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hubert")
    write_encoder(folder, "hubert-base")
    return interp.load(folder, "cpu")


@pytest.fixture
def manifest(tmp_path, monkeypatch):
    monkeypatch.setattr(capturing, "UNIT", 2)
    return write_corpus(tmp_path, 6)


def test_a_store_is_readable_with_numpy_and_pandas_alone(model, manifest, tmp_path):
    out = tmp_path / "store"
    store = interp.capture(model, manifest, out, layers="1,3")
    header, frames = json.loads((out / "run.json").read_text()), pd.read_parquet(out / "frames")
    states = np.concatenate(
        [np.load(path, mmap_mode="r") for path in sorted(out.glob("states/*.npy"))], axis=1
    )
    assert header["settings"]["layers"] == [1, 3] and states.shape == (2, len(frames), 32)
    assert (np.asarray(store.layer(3)) == states[1]).all()
    assert (store.layer(1, np.array([70, 3, 100]))[1:] == states[0, [3, 100]]).all()
    for number, row in pd.read_parquet(out / "clips.parquet").iterrows():
        own, expected = frames["clip"] == number, read_states(model, row.file, 3)
        np.testing.assert_allclose(states[1, own], expected.states[3], atol=3e-3)
        assert (frames.loc[own, ["start", "end"]].to_numpy() == expected.times).all()
        assert 100 * 2 ** (frames["pitch"][own].median() / 12) == pytest.approx(
            120 + 300 * row.intensity, 0.11
        )


@pytest.mark.parametrize("size", [1e6, 1e-7])
def test_states_beyond_float16_are_kept_in_float32(model, manifest, tmp_path, size):
    patch = Patch(3, size * torch.linspace(1, 2, 32).expand(99, 32))
    store = interp.capture(model, manifest, tmp_path / "store", edits=[patch])
    assert (store.layer(3)[:] == patch.states[0].numpy()).all()
    interp.capture(model, manifest, store.folder, edits=[replace(patch, states=patch.states.clone())])


def test_nan_states_are_refused(model, manifest, tmp_path):
    with pytest.raises(InterpError, match="NaN"):
        interp.capture(model, manifest, tmp_path / "store", edits=[Patch(1, np.full((1, 32), np.nan))])


def test_a_broken_off_capture_resumes_without_redoing_work(model, manifest, tmp_path, monkeypatch):
    whole, out, written = interp.capture(model, manifest, tmp_path / "whole"), tmp_path / "store", []
    write_shard = capturing.write_shard

    def dies_once(folder, shard, *rest):
        write_shard(folder, shard, *rest)
        written.append(shard)
        if len(written) == 2:
            (folder / "states" / ".partial-0.npy").write_bytes(b"half")
            raise KeyboardInterrupt

    monkeypatch.setattr(capturing, "write_shard", dies_once)
    with pytest.raises(KeyboardInterrupt):
        interp.capture(model, manifest, out)
    with pytest.raises(InterpError, match="unfinished"):
        Store(out)
    resumed = interp.capture(model, manifest, out)
    assert written == ["00000-00", "00001-00", "00001-00", "00002-00"] and not any(out.glob("*/.partial*"))
    assert (resumed.layer(2)[:] == whole.layer(2)[:]).all() and resumed.frames.equals(whole.frames)

    pd.read_csv(manifest).assign(age=30).to_csv(manifest, index=False)
    assert "age" in interp.capture(model, manifest, out).clips and len(written) == 4
    with pytest.raises(InterpError, match=r"other settings \(layers\)"):
        interp.capture(model, manifest, out, layers=1)
    hum(1).save(tmp_path / "0.wav")
    with pytest.raises(InterpError, match=r"other settings \(clips\)"):
        interp.capture(model, manifest, out)


def test_bad_clips_are_counted_and_bad_places_refused(model, manifest, tmp_path):
    (tmp_path / "1.wav").write_text("not audio")
    hum(1, gain=0).save(tmp_path / "4.wav")
    with pytest.warns(UserWarning, match="2 of 6 clips gave no frames"):
        store = interp.capture(model, manifest, tmp_path / "store")
    assert list(store.skipped) == [1, 4] and set(store.frames["clip"]) == {0, 2, 3, 5}
    with pytest.raises(InterpError, match="not a run"):
        interp.capture(model, manifest, tmp_path)
    (store.folder / "states" / "00001-00.npy").write_bytes(b"")
    with pytest.raises(InterpError, match="damaged"):
        store.layer(0)[:]
    (tmp_path / "2.wav").unlink()
    with pytest.raises(InterpError, match="1 of the audio files are missing"):
        interp.capture(model, manifest, tmp_path / "other")


def test_a_speaker_keeps_its_steered_speech_beside_its_states(orpheus, tmp_path):
    texts, sampling = ["One bus.", "Two trains."], replace(orpheus.sampling, max_seconds=0.5)
    ones = torch.ones(orpheus.layers + 1, orpheus.width)
    push = interp.Direction(ones, ones[:, 0], {}).at(1, 0.5)
    table = pd.DataFrame({"text": texts, "vehicle": ["bus", "train"]})
    store = interp.capture(orpheus, out=tmp_path, texts=table, steer=push, seed=3, sampling=sampling, slot=0)
    clips = orpheus.speak(texts, steer=push, seed=3, sampling=sampling)
    expected = np.concatenate([read_states(orpheus, clip, 2, slot=0, steer=push).states[2] for clip in clips])
    np.testing.assert_allclose(store.layer(2)[:], expected, rtol=1e-3, atol=1e-4)
    assert store.cut_off == [0, 1] and list(store.clips["vehicle"]) == ["bus", "train"]
    assert all(Path(file).is_file() for file in store.clips["file"])


def test_a_store_of_format_1_still_opens_and_a_newer_one_is_refused(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "samples" / "store-1", tmp_path / "store")
    store = Store(folder)
    assert store.layer(2)[:].tolist() == [[0, 1], [2, 3], [4, 5]]
    assert list(store.frames["start"]) == [0, 0.02, 0.04] and list(store.clips["emotion"]) == ["sad"]
    header = folder / "run.json"
    header.write_text(header.read_text().replace('"store_format": 1', '"store_format": 2'))
    with pytest.raises(InterpError, match="newer"):
        Store(folder)


def test_ray_workers_write_the_same_store(ray_cluster, model, manifest, tmp_path):
    here, spread = (interp.capture(model, manifest, tmp_path / str(ray), ray=ray) for ray in (False, True))
    pd.testing.assert_frame_equal(here.frames, spread.frames)
    np.testing.assert_allclose(here.layer(3)[:], spread.layer(3)[:], atol=1e-3)
