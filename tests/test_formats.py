"""Every stored format: its sample of version 1 opens whole, and no cut or foreign file opens at all."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open

from interp import Direction, InterpError, Store
from interp.evaluators.judge_file import JudgeFile
from interp.probes.reader import Reader
from interp.report.tables import read_clips, read_result
from interp.runs import Run, read_header

SAMPLES = Path(__file__).parent / "samples"
KINDS = {"direction": Direction, "reader": Reader, "judge": JudgeFile}


def open_store(folder):
    store = Store(folder)
    return store.clips, store.frames, store.layer(2)[:]


def open_sweep(folder):
    units = [path.relative_to(folder / "units").with_suffix("") for path in folder.glob("units/**/*.json")]
    records = [Run(folder).record(str(unit)) for unit in units]
    return read_header(folder, "sweep"), read_result(folder), read_clips(folder), records


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("kind", KINDS)
def test_a_sample_loses_nothing_when_loaded_and_saved(tmp_path, kind):
    sample, copy = SAMPLES / f"{kind}-1.safetensors", tmp_path / "copy.safetensors"
    KINDS[kind].load(sample).save(copy)
    with safe_open(sample, "np") as before, safe_open(copy, "np") as after:
        assert (before.metadata(), before.keys()) == (after.metadata(), after.keys())
        for name in before.keys():  # noqa: SIM118
            np.testing.assert_array_equal(before.get_tensor(name), after.get_tensor(name))


def test_the_sample_run_opens_whole():
    settings, result, clips, records = open_sweep(SAMPLES / "sweep-1")
    assert settings["texts"] == result.attrs["texts"]
    assert list(result["condition"]) == list(clips["condition"]) == ["baseline", "steered", "random"]
    assert len(records) == 12 and all(records)


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_newer_or_foreign_file_is_refused_and_runs_no_code(tmp_path, kind):
    whole, path = (SAMPLES / f"{kind}-1.safetensors").read_bytes(), tmp_path / "file.safetensors"
    cuts = [whole[:length] for length in (0, 4, 40, len(whole) // 2, len(whole) - 1)]
    others = [(SAMPLES / f"{other}-1.safetensors").read_bytes() for other in KINDS if other != kind]
    for content in (*cuts, *others, pickle.dumps(Trap(tmp_path / "ran"))):
        path.write_bytes(content)
        with pytest.raises(InterpError, match=f"file.safetensors.*damaged or not a {kind}"):
            KINDS[kind].load(path)
    assert not (tmp_path / "ran").exists()
    path.write_bytes(
        whole.replace(b'"format":"1"', b'"format":"2"').replace(b'format\\": 1', b'format\\": 2')
    )
    with pytest.raises(InterpError, match="format 2, from a newer interp"):
        KINDS[kind].load(path)
    with pytest.raises(InterpError, match="does not exist"):
        KINDS[kind].load(tmp_path / "absent")


@pytest.mark.parametrize(("sample", "opener"), [("store-1", open_store), ("sweep-1", open_sweep)])
def test_any_cut_file_of_a_folder_is_named(tmp_path, sample, opener):
    folder = shutil.copytree(SAMPLES / sample, tmp_path / sample)
    files = [path for path in folder.rglob("*.*") if path.suffix in (".json", ".parquet", ".npy")]
    assert len(files) >= 5
    for path in files:
        whole = path.read_bytes()
        for length in (0, len(whole) // 2, len(whole) - 2):
            path.write_bytes(whole[:length])
            with pytest.raises(InterpError, match=f"{path.name}.*damaged"):
                opener(folder)
        path.write_bytes(whole)


def test_pickled_states_are_refused_unread(tmp_path):
    folder = shutil.copytree(SAMPLES / "store-1", tmp_path / "store")
    np.save(folder / "states" / "00000-00.npy", np.array([Trap(tmp_path / "ran")]))
    with pytest.raises(InterpError, match="damaged"):
        open_store(folder)
    assert not (tmp_path / "ran").exists()
