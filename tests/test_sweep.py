"""Run folders, on a tiny random Orpheus. Its clips are noise, so quick stand-ins score them."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import interp
from interp import InterpError, Sampling
from interp.runs import open_run
from interp.studies.dosing import measuring

TEXTS = ["One.", "=Two <script>alert(1)</script> more.", "Three is a crowd."]
GRID = {
    "emotions": "sad",
    "layers": [2],
    "scales": [0.5, 1],
    "texts": TEXTS,
    "sampling": Sampling(max_seconds=0.25),
}
pytestmark = pytest.mark.filterwarnings("ignore:.*was not trained on the tag")


@pytest.fixture(scope="module", autouse=True)
def heard():
    """Counts the clips that each stand-in is given."""
    counts = {}

    def count(name, clips):
        counts[name] = counts.get(name, 0) + len(clips)
        return [float(np.abs(clip.audio).mean()) if len(clip.audio) else np.nan for clip in clips]

    def judge(name, device):
        def score(clips, reference):
            return pd.DataFrame(dict.fromkeys(["sad", "happy"], count(name, clips)))

        return SimpleNamespace(name=name or "first", identity=str(name), relative=False, score=score)

    def word_errors(clips):
        return pd.DataFrame({"transcript": "three is a cloud", "wer": [0.25 for _ in count("words", clips)]})

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(measuring, "load_judge", judge)
        patch.setattr(
            measuring,
            "load_recogniser",
            lambda *_: SimpleNamespace(name="w", revision="1", word_errors=word_errors),
        )
        yield counts


@pytest.fixture(scope="module")
def unbroken(orpheus, tmp_path_factory, heard):
    folder = tmp_path_factory.mktemp("unbroken")
    interp.sweep(orpheus, **GRID, out=folder, csv=True)
    return folder


def audio(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob("audio/*/[!.]*.wav")}


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("audio/*/[!.]*.wav")}


def assert_same(folder, unbroken):
    assert audio(folder) == audio(unbroken)
    pd.testing.assert_frame_equal(*(pd.read_parquet(each / "clips.parquet") for each in (folder, unbroken)))


def test_each_dose_comes_with_both_controls(unbroken):
    result = json.loads((unbroken / "result.json").read_text())
    assert [row["condition"] for row in result["rows"]] == [
        "baseline",
        *["steered", "random", "shuffled"] * 2,
    ]
    assert {row["clips"] for row in result["rows"]} == {3}
    assert result["rows"][1]["verdict"] == "too few sentences"
    assert result["rows"][0]["cut_off"] > 0
    assert {"model", "revision", "judge", "seeds", "versions", "sampling", "window"} <= result["meta"].keys()
    assert len(audio(unbroken)) == 21


def test_a_wider_grid_and_another_judge_repeat_nothing(orpheus, unbroken, tmp_path, heard):
    folder = shutil.copytree(unbroken, tmp_path / "run")
    before = stamps(folder)
    wider = GRID | {"emotions": ["sad", "joy"], "out": folder}
    assert interp.sweep(orpheus, **wider, dry_run=True).iloc[0][["clips", "to_make"]].tolist() == [33, 12]
    heard.clear()
    interp.sweep(orpheus, **wider)
    assert heard == {None: 12, "words": 12}  # baselines and random controls serve both emotions
    heard.clear()
    result = interp.sweep(orpheus, **wider, judges=["speechbrain"])
    assert heard == {"speechbrain": 33}
    assert set(result.emotion) == {"sad", "happy"}
    assert before.items() <= stamps(folder).items()


def test_voices_seeds_mixes_ramps_and_prompting(orpheus, tmp_path):
    grid = GRID | {"emotions": "sad-0.5*happy", "layers": "1+3", "scales": "-0.5,0..1", "texts": TEXTS[2:]}
    result = interp.sweep(orpheus, **grid, voices=["tara", "Leo"], seeds=[0, 1], prompting=True, out=tmp_path)
    assert set(result.clips) == {4}
    assert result.query("condition == 'steered'")[["layers", "scales"]].to_numpy().tolist() == [
        ["1+3", "-0.5"],
        ["1+3", "0..1"],
    ]
    assert set(pd.read_parquet(tmp_path / "clips.parquet").query("condition == 'prompted'").text) == {
        "Sadly, three is a crowd."
    }


def test_other_settings_other_files_and_a_second_writer_are_refused(orpheus, unbroken, tmp_path):
    before = stamps(unbroken)
    with pytest.raises(InterpError, match=r"other settings \(sampling, texts\)"):
        interp.sweep(orpheus, **GRID | {"texts": "Hi.", "sampling": Sampling()}, out=unbroken)
    settings = json.loads((unbroken / "run.json").read_text())["settings"]
    with open_run(unbroken, "sweep", settings), pytest.raises(InterpError, match="in use"):
        interp.sweep(orpheus, **GRID, out=unbroken)
    assert stamps(unbroken) == before
    (tmp_path / "result.json").write_text("mine")
    with pytest.raises(InterpError, match="not a run"):
        interp.sweep(orpheus, **GRID, out=tmp_path)
    assert os.listdir(tmp_path) == ["result.json"]


@pytest.mark.parametrize("trouble", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_resumes_after_a_full_disk_or_ctrl_c(orpheus, unbroken, tmp_path, monkeypatch, trouble):
    write = Path.write_bytes

    def cramped(path, data):
        if len(audio(tmp_path)) < 5:
            return write(path, data)
        write(path, data[:50])
        raise trouble

    with monkeypatch.context() as patch, pytest.raises(type(trouble)):
        patch.setattr(Path, "write_bytes", cramped)
        interp.sweep(orpheus, **GRID, out=tmp_path)
    kept = stamps(tmp_path)
    interp.sweep(orpheus, **GRID, out=tmp_path, batch_size=2)
    assert len(kept) == 5
    assert kept.items() <= stamps(tmp_path).items()
    assert_same(tmp_path, unbroken)


def test_a_toml_sweep_resumes_after_sigkill(orpheus_folder, unbroken, tmp_path, command):
    settings = {
        "model": str(orpheus_folder),
        "dtype": "float32",
        "device": "cpu",
        "layers": 2,
        "scales": [0.5, 1],
    }
    settings |= {"text": TEXTS, "max_seconds": 0.25, "out": "run", "batch-size": 1}
    file, folder = tmp_path / "sweep.toml", tmp_path / "run"
    file.write_text("\n".join(f"{key} = {json.dumps(value)}" for key, value in settings.items()))
    with subprocess.Popen(
        [sys.executable, "-m", "interp", "sweep", file], stderr=subprocess.DEVNULL
    ) as process:
        while len(audio(folder)) < 4 and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert not (folder / "result.json").exists()
    status, out, err = command("sweep", file, "--json")
    assert (status, len(json.loads(out)["rows"])) == (0, 7)
    assert err.startswith(f"Model: {orpheus_folder}")
    assert_same(folder, unbroken)


def test_two_ray_workers_give_the_same_run_though_one_is_killed(
    ray_cluster, orpheus, unbroken, tmp_path, monkeypatch
):
    from interp.studies.dosing import making

    speak, marker = making._speak, tmp_path / ".killed"

    def dies_once(speaker, jobs, **options):
        for number, made in enumerate(speak(speaker, jobs, **options)):
            if number == 2 and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            (tmp_path / f".worker-{os.getpid()}").touch()
            yield made

    monkeypatch.setattr(making, "_speak", dies_once)
    interp.sweep(orpheus, **GRID, out=tmp_path, ray=True)
    assert len(list(tmp_path.glob(".worker-*"))) >= 3
    assert_same(tmp_path, unbroken)


def test_text_stays_text_in_the_csv(unbroken):
    assert set(pd.read_csv(unbroken / "clips.csv").text) == {TEXTS[0], "'" + TEXTS[1], TEXTS[2]}
    assert set(pd.read_parquet(unbroken / "clips.parquet").text) == set(TEXTS)


def test_the_page_works_alone_in_a_browser(unbroken, browser):
    check = """<script>
        window.alert = () => { document.title = "ran" };
        const first = new Audio(sounds.find(sound => sound.seconds).source);
        document.body.dataset.plays = first.canPlayType("audio/mpeg");
        document.body.dataset.pictures = [...document.images].length;
    </script>"""
    page = (unbroken / "report.html").read_text()
    assert "http:" not in page
    assert "<script>alert" not in page
    dom = browser(page + check)
    assert dom.count(">Play</button>") == 12
    assert '<mark class="">crowd.</mark>' in dom
    assert "&lt;script&gt;alert(1)&lt;/script&gt;" in dom
    assert 'data-plays="probably" data-pictures="2"' in dom


def test_a_stored_run_opens_and_a_newer_one_is_refused(tmp_path, command):
    folder = shutil.copytree(Path(__file__).parent / "samples" / "sweep-1", tmp_path / "run")
    assert command("report", folder)[0] == 0
    assert "too few sentences" in (folder / "report.html").read_text()
    header = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(header | {"format": 2}))
    assert "newer interp" in command("report", folder)[2]
    assert "nothing to report" in command("report", tmp_path)[2]
