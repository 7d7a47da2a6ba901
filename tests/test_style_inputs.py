"""What feeds the style study: the prosody-only encoder, and utterances cut from long recordings."""

import json
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
import torch
from listeners import hum, write_corpus
from scipy.signal import lfilter

import interp
from interp import prepare_style, train_prosody_encoder
from interp.evaluators.words import Recogniser, Word
from interp.manifest import read_manifest
from interp.models import denoiser
from interp.models.prosodic.encoder import LONGEST, STRIDE, new_config
from interp.models.prosodic.features import HIGH, LOW, prosodic_features
from interp.speech.audio import read_audio, resample
from interp.studies.style.preparation import merge_segments
from interp.studies.style.pretraining import masked_spans, masking_share


def test_the_features_recover_a_vowels_pitch_formants_and_power():
    wave = lfilter([1], [1, -0.97], np.arange(16_000) % 128 == 0)
    for hertz in (600, 1800, 2700, 3500):
        wave = lfilter([1], [1, -1.96 * np.cos(2 * np.pi * hertz / 16_000), 0.98**2], wave)
    features = prosodic_features((0.1 * (wave - wave.mean()) / wave.std()).astype(np.float32))
    f0, _, f1, f2, power, snr = LOW + np.median(features, axis=0) * (HIGH - LOW)
    assert features.shape == (60, 6) and features.min() >= 0 and features.max() <= 1
    assert np.exp([f0, f1, f2]) == pytest.approx([125, 600, 1800], rel=0.05)
    assert power == pytest.approx(-20, abs=0.5) and snr > 0
    assert not prosodic_features(np.zeros(2000, np.float32))[:, [0, 1, 4]].any()


def test_masking_comes_in_spans_and_rises_from_one_to_twenty_percent():
    assert [masking_share(step, 100) for step in (0, 25, 99)] == pytest.approx([0.01, 0.105, 0.2])
    hidden = masked_spans(10_000, 0.2, np.random.default_rng(0))
    assert hidden.sum() == 2000 and 5 < 2000 / (np.diff(hidden, prepend=False) & hidden).sum() < 7


def test_the_papers_size_has_its_52_million_parameters():
    from transformers import ModernBertModel

    with torch.device("meta"):
        assert round(ModernBertModel(new_config("paper", np.zeros((120, 6)))).num_parameters() / 1e6) == 52


def test_a_trained_encoder_loads_like_any_other_and_averages_overlapping_windows(command, tmp_path):
    manifest, out = write_corpus(tmp_path), tmp_path / "encoder"
    status, printed, _ = command("study", "train-prosody-encoder", manifest, "--out", out, "--json")
    assert status == 0 and 0 <= json.loads(printed)["rows"][0]["accuracy"] <= 1
    model, long, short = interp.load(out), hum(15.01), hum(1)
    revision, tokens = model.revision, torch.tensor(model.tokens(long.audio))
    assert len(tokens) == LONGEST + STRIDE + 3

    def second_layer(tokens):
        return model.module(tokens[None], output_hidden_states=True).hidden_states[2][0].numpy()

    first, middle, last = (second_layer(tokens[start:][:LONGEST]) for start in (0, STRIDE, STRIDE + 3))
    states = interp.read_states(model, long).states[2]
    assert np.allclose(states[:STRIDE], first[:STRIDE], atol=1e-4)
    assert np.allclose(states[400], (first[400] + middle[400 - STRIDE] + last[397 - STRIDE]) / 3, atol=1e-4)
    store = interp.capture(model, [hum(2), short], tmp_path / "store", layers=[2])
    alone = second_layer(torch.tensor(model.tokens(short.audio)))
    assert np.allclose(store.layer(2)[-len(alone) :], alone, atol=1e-2)

    train_prosody_encoder(manifest, out)
    assert interp.load(out).revision == revision
    with pytest.raises(interp.InterpError, match="other settings"):
        train_prosody_encoder(manifest, out, epochs=3)


def test_segments_merge_across_short_gaps_up_to_twenty_seconds():
    def said(start, end):
        return [Word(" la", at, at + 1) for at in np.arange(start, end)]

    segments = [
        said(0, 4),
        said(5, 9),
        said(10.5, 22.5),
        said(23, 33),
        said(40, 70),
        said(80, 82) + said(85, 87),
    ]
    spans = [(words[0].start, words[-1].end) for words in merge_segments(segments)]
    assert spans == [(0, 9), (10.5, 22.5), (23, 33), (40, 55), (55, 70), (80, 82), (85, 87)]


def write_denoiser(path, operation="Neg"):
    wave, clean = (onnx.helper.make_tensor_value_info(name, 1, [1, 1, None]) for name in ("wave", "clean"))
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(operation, ["wave"], ["clean"])], "g", [wave], [clean]
    )
    onnx.save(
        onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 17)]), path
    )
    return path


def test_a_denoisers_windows_join_without_a_seam(tmp_path, monkeypatch):
    monkeypatch.setattr(denoiser, "WINDOW", 3000)
    monkeypatch.setattr(denoiser, "OVERLAP", 100)
    model = denoiser.Denoiser(write_denoiser(tmp_path / "flip.onnx"))
    for samples in (50, 3000, 3001, 9000):
        wave = hum(1).audio[:samples]
        assert np.allclose(model(wave), -0.95 * wave / np.abs(wave).max(), atol=1e-6)
    with pytest.raises(interp.InterpError, match="clean wave"):
        denoiser.Denoiser(write_denoiser(tmp_path / "mean.onnx", "ReduceMean"))
    (tmp_path / "text.onnx").write_text("no model")
    with pytest.raises(interp.InterpError, match="can't be run"):
        denoiser.Denoiser(tmp_path / "text.onnx")


def test_a_recording_is_transcribed_and_cut_at_its_long_pause(speech, tmp_path, monkeypatch):
    first, second, third = (resample(clip.audio, clip.rate, 16_000) for clip in speech)
    interp.Clip(np.r_[first, second, np.zeros(64_000), third], 16_000).save(tmp_path / "talk.wav")
    pd.DataFrame({"path": ["talk.wav"], "speaker": ["007"]}).to_csv(tmp_path / "talks.csv", index=False)
    options = {"denoiser": write_denoiser(tmp_path / "flip.onnx"), "device": "cpu"}
    manifest = prepare_style(tmp_path / "talks.csv", tmp_path / "cut", **options).attrs["manifest"]
    table = read_manifest(manifest)
    assert "kitchen" in table["text"][0] and table["text"].iloc[-1] == "He has two brothers."
    assert table["start"].iloc[-1] > (len(first) + len(second)) / 16_000 + 3
    assert set(table["speaker"]) == {"007"} and set(table["session"]) == {"talk.wav"}
    assert read_audio(table["file"][0]).seconds == pytest.approx(
        table["end"][0] - table["start"][0], abs=0.01
    )

    mended = Path(manifest).read_text(encoding="utf-8").replace("kitchen", "larder")
    Path(manifest).write_text(mended, encoding="utf-8")
    monkeypatch.setattr(Recogniser, "timed_words", lambda *_: [[Word("Hm", 0, 2), Word(" so", 2, 4)]])
    prepare_style(tmp_path / "talks.csv", tmp_path / "cut", **options)
    assert "larder" in read_manifest(manifest)["text"][0]
    with pytest.raises(interp.InterpError, match="lower the density"):
        prepare_style(tmp_path / "talks.csv", tmp_path / "sparse", **options)
