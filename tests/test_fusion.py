"""The fusion study from end to end, on a language of tones whose right answers are known."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from listeners import hum, write_encoder
from safetensors.torch import load_file

import interp
from interp import Clip, InterpError
from interp.manifest import read_manifest
from interp.studies.fusion import comparison, corpora, study
from interp.studies.fusion.states import States

PITCHES = {"a": 150, "b": 900, "c": 3000}
SMALL = {"width": 16, "batch_size": 4}
ENOUGH = {"width": 32, "batch_size": 8, "rate": 0.02, "epochs": 10}


def write_tones(folder, train=48, test=24):
    """Each word is a tone. `unsaid` has other words, which only the features in `clue` give away."""
    rng, rows, t = np.random.default_rng(0), [], np.arange(1600) / 16_000
    for n in range(train + test):
        said, unsaid = rng.integers(3, size=(2, 3))
        tones = [np.sin(2 * np.pi * [*PITCHES.values()][word] * t) * (t < 0.06) for word in said]
        Clip(np.float32(0.3 * np.concatenate(tones) + rng.normal(0, 0.002, 4800)), 16_000).save(
            folder / f"{n}.wav"
        )
        np.save(folder / f"clue{n}.npy", np.kron(np.eye(3)[unsaid], (t[::160, None] < 0.06)))
        np.save(folder / f"noise{n}.npy", rng.normal(size=(14, 3)))
        texts = (" ".join([*PITCHES][word] for word in words) for words in (said, unsaid))
        split = "train" if n < train else "test"
        rows.append((f"{n}.wav", *texts, f"{split}{n % 12}", split, f"clue{n}.npy", f"noise{n}.npy"))
    table = pd.DataFrame(rows, columns=["path", "text", "unsaid", "speaker", "split", "clue", "noise"])
    table.to_csv(folder / "tones.csv", index=False)
    table.assign(text=table["unsaid"]).to_csv(folder / "unsaid.csv", index=False)
    table.groupby("split").head(6).to_csv(folder / "few.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def tones(tmp_path_factory):
    return write_tones(tmp_path_factory.mktemp("tones"))


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hubert")
    write_encoder(folder, "hubert-base")
    return interp.load(folder, "cpu")


@pytest.fixture
def run(encoder, tmp_path, tones, monkeypatch):
    """The study at a small size, without its page."""
    monkeypatch.setattr(study, "write_report", lambda folder: None)
    monkeypatch.setattr(comparison, "DRAWS", 2000)

    def run(manifests, out="run", **options):
        shared = {} if options.get("recompute") else {"states": tones / "states"}
        return interp.study_fusion(
            manifests, encoder, out=tmp_path / out, **SMALL | {"epochs": 1} | shared | options
        )

    return run


def test_an_input_with_the_only_clue_helps_and_swapping_it_hurts(run, tones):
    result = run(tones / "unsaid.csv", auxiliary="clue", **ENOUGH)
    rows, inputs = result.set_index("condition"), pd.DataFrame(result.attrs["inputs"]).set_index("input")
    assert rows["wer"]["learned"] < 0.1
    assert rows["wer"]["null"] > 0.45
    assert rows["difference_high"]["learned"] < 0
    assert rows["p_holm"]["learned"] < 0.01
    assert (inputs["difference_low"][["zeroed", "shuffled", "other"]] > 0.1).all()
    assert rows["trainable"]["null"] == rows["trainable"]["learned"] > rows["trainable"]["baseline"]
    residuals = pd.DataFrame(result.attrs["residuals"])
    assert residuals.groupby("condition")["layer"].agg(list).to_dict() == {
        "learned": [1, 2, 3],
        "null": [1, 2, 3],
    }
    assert (residuals["residual"] > 0).all()
    assert pd.DataFrame(result.attrs["probe"])["r2"].max() < 0.15


def test_an_input_of_noise_makes_no_significant_difference(run, tones):
    result = run(tones / "tones.csv", auxiliary="noise", **ENOUGH)
    rows = result.set_index("condition")
    assert (rows["wer"] < 0.15).all()
    assert rows["p"]["learned"] > 0.05
    assert rows["difference_low"]["learned"] <= 0 <= rows["difference_high"]["learned"]


def test_the_probe_finds_an_input_that_the_encoder_holds_and_the_encoder_stays_frozen(run, tones, encoder):
    def own_states(clip):
        return interp.read_states(encoder, clip, 2).states[2][:, :4]

    before = {name: weight.clone() for name, weight in encoder.module.state_dict().items()}
    clips = read_manifest(tones / "tones.csv").iloc[20:50]
    probe = pd.DataFrame(run(clips, auxiliary=own_states, recompute=True).attrs["probe"])
    assert probe["r2"][2] > 0.99
    assert probe["r2_other"][2] < 0.9  # all these clips have one rhythm
    torch.testing.assert_close(encoder.module.state_dict(), before, rtol=0, atol=0)


def test_null_and_learned_differ_in_nothing_but_their_input(run, tones, tmp_path):
    result = run(tones / "few.csv", auxiliary=lambda clip: np.zeros(5), epochs=2, seeds=2)
    first, same, other = (
        load_file(tmp_path / f"run/models/corpus0-{name}.safetensors")
        for name in ("null-seed0", "learned-seed0", "null-seed1")
    )
    torch.testing.assert_close(first, same, rtol=0, atol=0)
    assert not torch.equal(first["model/head.weight"], other["model/head.weight"])
    assert result[["difference", "p"]].iloc[2].tolist() == [0, 1]


def test_the_command_needs_only_defaults_and_writes_its_page(command, tones, encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manifest = shutil.copy(tones / "few.csv", tones / "<b>&.csv")
    words = ("study", "fusion", manifest, "--model", encoder.name, "--epochs", 1)
    status, printed, _ = command(*words, "--json")
    meta, rows = json.loads(printed).values()
    assert status == 0
    assert [row["condition"] for row in rows] == ["baseline", "null", "learned"]
    assert all(row["trainable"] > 1e7 and row["wer"] >= 0 for row in rows)
    assert {row["split"]: row["clips"] for row in meta["data"]} == {"train": 5, "prosody": 1, "test": 6}
    assert {row["states"] for row in meta["training"]} == {"stored"}
    page = (tmp_path / meta["out"] / "report.html").read_text()
    assert "&lt;b&gt;&amp;" in page
    assert "<b>" not in page

    shutil.rmtree("runs/fusion-states")
    status, printed, _ = command(*words)
    assert status == 0
    assert "another utterance's" in printed
    assert not (tmp_path / "runs/fusion-states").exists()


def test_a_killed_study_resumes_to_the_same_weights_and_refuses_other_settings(
    run, tones, tmp_path, monkeypatch
):
    options = {"epochs": 3, "prosody_epochs": 2}
    whole = run(tones / "few.csv", "whole", **options)
    read, calls = States.read, []

    def dying(self, rows):
        calls.append(rows)
        if len(calls) == 20:  # Baseline and Null take six steps and two test batches each
            raise KeyboardInterrupt
        return read(self, rows)

    monkeypatch.setattr(States, "read", dying)
    monkeypatch.setitem(interp.training.train.__kwdefaults__, "save_seconds", 0)
    with pytest.raises(KeyboardInterrupt):
        run(tones / "few.csv", **options)
    assert run(tones / "few.csv", **options).equals(whole)
    assert len(calls) == 3 * 8 + 1 + 5  # the step that died, and the probe's five clips
    weights = [
        load_file(tmp_path / name / "models/corpus0-learned-seed0.safetensors") for name in ("whole", "run")
    ]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    with pytest.raises(InterpError, match=r"other settings \(clips\)"):
        run(read_manifest(tones / "few.csv").assign(text="a b"), **options)


def test_states_are_the_same_stored_or_computed_and_a_full_disk_is_spared(
    tones, encoder, tmp_path, monkeypatch
):
    clips = read_manifest(tones / "few.csv").assign(frames=14)
    expected = States(encoder, clips, None).read([7, 2])
    np.testing.assert_allclose(
        expected[3, 14:], interp.read_states(encoder, tones / "2.wav").states[3], atol=1e-4
    )
    torch.testing.assert_close(States(encoder, clips, tmp_path).read([7, 2]), expected, atol=2e-3, rtol=1e-3)

    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1e6))
    assert States(encoder, clips, tmp_path).stored is not None
    with pytest.warns(UserWarning, match="computed anew"):
        assert torch.equal(States(encoder, clips, tmp_path / "full").read([7, 2]), expected)
    assert not list((tmp_path / "full").iterdir())


def test_clips_that_cannot_be_used_are_reported_and_never_trained_on(run, tones, tmp_path):
    clips = read_manifest(tones / "few.csv")
    hum(1, gain=0).save(tmp_path / "silent.wav")
    (tmp_path / "broken.wav").write_text("no sound")
    copy = shutil.copy(clips["file"][8], tmp_path / "copy.wav")
    clips.loc[[0, 1, 2], "file"] = [str(tmp_path / "silent.wav"), str(tmp_path / "broken.wav"), str(copy)]
    # 14 frames hold 14 letters, but not with a blank between a pair.
    clips.loc[[3, 4, 6, 7], "text"] = ["aabcabcabcabca", "abcabcabcabcab", "a b c " * 9, "?"]
    with pytest.warns(UserWarning, match="left out|scored all the same") as warned:
        result = run(clips, auxiliary=lambda clip: clip.audio[::100])
    assert len(warned) == 6
    assert [(row["path"], row["problem"], row["used"]) for row in result.attrs["problems"]] == [
        ("0.wav", "silent", False),
        ("1.wav", "unreadable", False),
        ("2.wav", "same recording as a test clip", False),
        ("3.wav", corpora.TOO_LONG, False),
        ("48.wav", corpora.TOO_LONG, True),
        ("49.wav", "no words in its text", False),
    ]
    assert np.isfinite([row["losses"] for row in result.attrs["training"]]).all()


def test_the_prosody_clips_are_never_those_of_phase_two(tones, encoder):
    def splits(prosody_clips):
        clips = corpora.screen(corpora.read_corpora(tones / "tones.csv", "en", None, prosody_clips), encoder)
        return dict(list(corpora.set_aside(clips, 0).query("used").groupby("split")))

    parts = splits(None)
    assert [len(parts[name]) for name in ("prosody", "train", "test")] == [8, 40, 24]
    assert not set(parts["prosody"]["speaker"]) & set(parts["train"]["speaker"])
    with pytest.raises(InterpError, match="same recording as a train or test clip"):
        splits(tones / "few.csv")


def test_each_manifest_is_a_corpus_and_holm_corrects_each_comparison_apart(run, tones):
    result = run([tones / "few.csv", tones / "unsaid.csv"], auxiliary="clue")
    assert list(result["corpus"]) == ["few"] * 3 + ["unsaid"] * 3
    rows = comparison.corrected(result.assign(p=[np.nan, 0.01, 0.3, np.nan, 0.04, 0.02]))
    np.testing.assert_allclose(rows["p_holm"], [np.nan, 0.02, 0.3, np.nan, 0.04, 0.04])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.drop(columns="split"), {}, "no 'split' column"),
        (lambda t: t.drop(columns="text"), {}, "no 'text' column"),
        (lambda t: t.assign(split="train"), {}, "has the split 'test'"),
        (lambda t: t.assign(file="gone.wav"), {}, "audio files are missing"),
        (lambda t: t.assign(speaker=t["speaker"].shift()), {}, "have no speaker"),
        (lambda t: t.assign(text="да нет"), {}, "--language"),
        (lambda t: t.iloc[5:], {}, "no training clip to spare"),
        (lambda t: t, {"epochs": 0}, "at least 1"),
        (lambda t: t, {"auxiliary": "pitch"}, "no 'pitch' column"),
        (lambda t: t, {"auxiliary": "file"}, "not an array of numbers"),
        (lambda t: t, {"auxiliary": lambda clip: np.full(9, np.inf)}, "infinite"),
        (lambda t: t, {"auxiliary": lambda clip: np.zeros((9, 2, 2))}, r"shape \(frames, features\)"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*lose letters")
def test_a_mistake_is_refused_before_anything_is_written(run, tones, tmp_path, change, options, message):
    with pytest.raises(InterpError, match=message):
        run(change(read_manifest(tones / "few.csv")), **options)
    assert not (tmp_path / "run").exists()


def test_rows_of_any_other_split_are_left_out_with_a_warning(tones):
    clips = read_manifest(tones / "few.csv").iloc[:5].assign(split=["Train", "dev", None, "TEST", "prosody"])
    with pytest.warns(UserWarning, match="2 clips of corpus are left out"):
        assert list(corpora.read_corpora(clips, "en", None, None)["split"]) == ["train", "test", "prosody"]


def test_text_keeps_its_letters_in_other_languages(tones):
    clips = read_manifest(tones / "few.csv").iloc[5:7].assign(text=["a café", "a Мир"])
    with pytest.warns(UserWarning, match="1 texts of corpus lose letters"):
        corpora.read_corpora(clips, "en", None, None)
    assert corpora.normalise("It's, <laugh> Dr. Ng!", "en") == "it's doctor ng"
    assert corpora.normalise("Grüße, Мир! नमस्ते", "de") == "grüße мир नमस्ते"
