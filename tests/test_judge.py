import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from sklearn import metrics

import interp
from interp import Clip, InterpError
from interp.evaluators import damage, examples, measures
from interp.evaluators.judge import Judge, Listener
from interp.evaluators.judge_file import JudgeFile
from interp.evaluators.judges import require_emotion
from interp.evaluators.voices import other_neutral_clips
from interp.evaluators.whisper_encoder import WhisperEncoder
from interp.hub import fetch
from interp.manifest import read_manifest

SAMPLE = Path(__file__).parent / "samples" / "judge-1.safetensors"


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    """A tiny Whisper with random weights, saved as the real ones are."""
    sizes = {"d_model": 32, "encoder_layers": 3, "decoder_layers": 1, "max_source_positions": 200}
    sizes |= {
        f"{part}_{name}": n
        for part in ("encoder", "decoder")
        for name, n in (("attention_heads", 2), ("ffn_dim", 32))
    }
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = transformers.WhisperForConditionalGeneration(
            transformers.WhisperConfig(**sizes, init_std=0.1)
        )
        for name, weight in model.named_parameters():
            if "layer_norm" in name or "bias" in name:
                weight.data += 0.2 * torch.randn_like(weight)
    model.save_pretrained(folder := tmp_path_factory.mktemp("whisper"))
    return folder


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Hums whose 'emotion' is a pitch above or below the speaker's own, and whose intensity is how far."""
    folder, rng, rows = tmp_path_factory.mktemp("corpus"), np.random.default_rng(0), []
    kinds = [
        ("Surprised", 0.5),
        ("Surprised", 1),
        ("bored", -0.5),
        ("bored", -1),
        ("neutral", 0),
        ("neutral", 0),
    ]
    for speaker, hz in enumerate(np.geomspace(150, 260, 10)):
        for emotion, octaves in kinds:
            phase = 2 * np.pi * hz * 2 ** (octaves + rng.normal(0, 0.02)) * np.arange(17_000) / 16_000
            audio = sum(np.sin(k * phase) / k for k in range(1, 5)) * 0.1
            Clip(np.pad(audio, 2000), 16_000).save(folder / f"{len(rows)}.wav")
            split = "test" if speaker in (3, 6) else "train"
            rows.append((f"{len(rows)}.wav", f"{speaker:03}", emotion, abs(octaves), split))
    rows.append(("lost.wav", "000", "bored", 1, "train"))
    pd.DataFrame(rows, columns=["path", "speaker", "emotion", "intensity", "split"]).to_csv(
        folder / "clips.csv", index=False
    )
    return folder / "clips.csv"


@pytest.fixture(scope="module")
def fitted(corpus, whisper):
    with pytest.warns(UserWarning, match="lost.wav"):
        return interp.fit_judge(
            corpus, corpus.with_name("own.safetensors"), split="train", encoder=str(whisper)
        )


@pytest.mark.parametrize(("int8", "tolerance"), [(False, 1e-4), (True, 0.03)])
def test_the_encoder_equals_transformers(whisper, int8, tolerance):
    audio = np.random.default_rng(0).normal(0, 0.1, 64_000).astype(np.float32) * np.hanning(64_000).astype(
        np.float32
    )
    theirs = transformers.WhisperModel.from_pretrained(whisper).encoder
    mel = transformers.WhisperFeatureExtractor(chunk_length=4)(
        audio, sampling_rate=16_000, return_tensors="pt"
    )
    states = torch.cat(theirs(mel.input_features, output_hidden_states=True).hidden_states[1:3]).detach()
    states = torch.nn.functional.layer_norm(states, [32])
    ours = WhisperEncoder(fetch(whisper), [1, 2], torch.device("cpu"), int8).pooled([audio[:5000], audio])[1]
    np.testing.assert_allclose(
        ours, torch.stack([states.mean(1), states.std(1, correction=0)], 1), atol=tolerance
    )


def test_a_judge_fitted_on_own_labels_works_on_new_speakers(fitted, corpus, command):
    judge = fitted.attrs["judge"]
    assert fitted.attrs["emotions"] == ["bored", "neutral", "surprise"]
    require_emotion(judge, "Surprised")
    status, out, _ = command("judge", "validate", corpus, "--judge", judge, "--split", "test", "--json")
    result = json.loads(out)
    found = pd.DataFrame(result["rows"]).set_index(["head", "measure"])["value"]
    assert status == 0
    assert found["reference", "accuracy"] >= 0.9
    assert found["reference", "intensity_spearman"] > 0.7
    assert found["reference", "direction_rated"] >= 0.75
    details = result["meta"]["judges"][0]
    assert sum(row[label] for row in details["confusion"] for label in details["emotions"]) == 2 * 12
    assert {row["kind"] for row in details["damage"]} == {*damage.TRAINED, *damage.UNSEEN}


def test_shuffled_labels_are_reported_as_chance(corpus, whisper, tmp_path):
    table = read_manifest(corpus)[:-1].drop(columns="intensity")
    table["emotion"] = np.random.default_rng(0).choice(["sad", "happy"], len(table))
    found = interp.fit_judge(table, tmp_path / "chance.safetensors", encoder=str(whisper))
    assert set(found["head"]) == {"plain"}
    assert found.set_index("measure")["value"]["balanced_accuracy"] < 0.7


@pytest.mark.filterwarnings("ignore:.*lost.wav")
def test_an_interrupted_fit_resumes_to_the_same_judge(fitted, corpus, whisper, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    arguments = {
        "manifest": corpus,
        "out": tmp_path / "again.safetensors",
        "split": "train",
        "encoder": str(whisper),
    }
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("interp.evaluators.fitting.fit_head", interrupt)
        interp.fit_judge(**arguments)
    monkeypatch.delattr(examples, "_three_ways")
    assert interp.fit_judge(**arguments).attrs["judge_identity"] == fitted.attrs["judge_identity"]


def test_fitting_overwrites_nothing_and_refuses_too_few_clips(fitted, corpus, command, tmp_path):
    status, _, error = command("judge", "fit", corpus, "--out", fitted.attrs["judge"])
    assert (status, "exists already" in error) == (2, True)
    status, _, error = command(
        "judge", "fit", corpus, "--split", "test", "--out", tmp_path / "few.safetensors"
    )
    assert (status, "only 4 usable clips" in error) == (2, True)


def test_the_damage_test_exposes_a_judge_that_hears_noise_as_sad(corpus):
    class Gullible(Judge):
        name, identity, emotions = "gullible", "", ("neutral", "sad")

        def read(self, features, voice):
            return {"sad": float(features[0] > 0.05), "neutral": float(features[0] <= 0.05)}

    class Hiss(Listener):
        def windows(self, audio):
            return [audio]

        def embed(self, windows):
            return np.array([[np.median(np.abs(np.diff(x[:1500]))) / x.std()] for x in windows])

    result = interp.validate_judge(corpus, Gullible(Hiss(1)), split="test")
    sad = result.damage.query("score == 'sad'").set_index("kind")["value"]
    assert (sad["white noise"], sad["quieter"]) == (1, 0)
    assert result.measures.set_index("measure")["value"]["damage_rise"] == 1


def test_measures_equal_scikit_learns():
    rng = np.random.default_rng(0)
    truth = rng.choice(4, 200, p=[0.5, 0.3, 0.1, 0.1])
    p = rng.integers(1, 4, (200, 4)) + np.eye(4)[truth]
    p /= p.sum(axis=1, keepdims=True)
    assert measures.macro_auc(p, truth) == pytest.approx(metrics.roc_auc_score(truth, p, multi_class="ovr"))
    assert measures.balanced_accuracy(p, truth) == pytest.approx(
        metrics.balanced_accuracy_score(truth, p.argmax(1))
    )
    assert measures.calibration_error(np.array([[0.9, 0.1]] * 4), np.array([0, 0, 0, 1])) == pytest.approx(
        0.15
    )


def test_a_clip_is_never_in_its_own_reference():
    table = pd.DataFrame({"speaker": list("aaaabb"), "text": list("xyxzxx")})
    table["emotion"] = ["neutral", "neutral", "sad", "sad", "neutral", "sad"]
    assert [list(rows) for rows in other_neutral_clips(table)] == [[1], [0], [1], [0, 1], [], [4]]


def test_a_missing_emotion_names_the_judges_that_have_it_without_loading_torch():
    with pytest.raises(InterpError, match=r"'bundled' has no 'surprise'.*--judge odyssey, or fit"):
        require_emotion(None, "surprised")
    with pytest.raises(InterpError, match="--judge bundled or --judge odyssey"):
        require_emotion("speechbrain", "fear")
    code = "import sys, interp.evaluators.judges as j; j.require_emotion(None, 'joy'); "
    code += "sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_first_file_format_still_reads_the_same():
    stored = JudgeFile.load(SAMPLE)
    assert stored.read(np.array([1.0, 0]), None) == pytest.approx(
        {"neutral": 0.1192, "sad": 0.8808, "intensity": 0.6}, abs=1e-4
    )
    assert stored.read(np.array([1.0, 0]), np.array([1.0, 0]))["sad"] == 0.5


def test_newer_cut_and_foreign_files_are_refused(tmp_path):
    with safe_open(SAMPLE, "numpy") as file:
        header = json.loads(file.metadata()["interp"])
    save_file(load_file(SAMPLE), tmp_path / "newer", {"interp": json.dumps(header | {"format": 2})})
    save_file(load_file(SAMPLE), tmp_path / "foreign")
    (tmp_path / "cut").write_bytes(SAMPLE.read_bytes()[:-8])
    for name, message in (("newer", "upgrade"), ("foreign", "not a judge"), ("cut", "damaged")):
        with pytest.raises(InterpError, match=message):
            interp.load_judge(tmp_path / name)


def test_a_judge_refuses_an_encoder_of_another_width(whisper, tmp_path):
    replace(JudgeFile.load(SAMPLE), encoder=str(whisper)).save(tmp_path / "other.safetensors")
    with pytest.raises(InterpError, match="fit it again"):
        interp.load_judge(tmp_path / "other.safetensors")
