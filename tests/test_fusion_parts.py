"""The fusion study's models, prosodic cues and bootstrap, each against a known answer."""

import tracemalloc

import numpy as np
import pytest
import torch
from listeners import hum
from torch import nn

from interp.models.fusion_prosody import ProsodyEncoder, spectrogram
from interp.models.fusion_recogniser import BothWays, FusionRecogniser
from interp.speech.audio import read_audio
from interp.speech.prosody import CUES, cue_tracks, tilt_track
from interp.stats import hierarchical_bootstrap
from interp.studies.fusion.prosody import represent, score_prosody, train_prosody
from interp.studies.fusion.recognition import spell
from interp.training import seeded


def test_the_default_size_has_about_the_papers_parameters():
    with torch.device("meta"):
        baseline, fused = (FusionRecogniser(12, 768, 28, auxiliary).trainable for auxiliary in (0, 64))
    assert round(baseline / 1e6, 2) == 10.93
    assert fused - baseline == 12 * (65 * 1536 + 2 * 768 + 1)
    assert fused == pytest.approx(12.16e6, rel=0.002)


@torch.no_grad()
def test_fusion_starts_as_the_baseline_and_then_adds_its_residual_to_each_block_alone():
    def made(auxiliary):
        with seeded(0):
            return FusionRecogniser(2, 6, 3, auxiliary, width=5).eval()

    baseline, fused = made(0), made(4)
    with seeded(1):
        states, given = torch.randn(3, 9, 6), torch.randn(9, 4)
        assert torch.equal(fused(states, given, [5, 4]), baseline(states, given, [5, 4]))
        for weight in fused.fusions.parameters():
            weight.normal_()
    changed = states.clone()
    for layer, fusion in enumerate(fused.fusions, 1):
        scale, shift = fusion.film(given).chunk(2, dim=1)
        changed[layer] += fusion.gate.sigmoid() * (scale * fusion.norm(states[layer]) + shift)
    torch.testing.assert_close(fused(states, given, [5, 4]), baseline(changed, given, [5, 4]))
    sizes = (changed - states).norm(dim=2) / states.norm(dim=2)
    torch.testing.assert_close(fused.residual_sizes(states, given), sizes[1:])


@torch.no_grad()
def test_the_bilstm_is_torchs_own_on_each_clip_without_its_padding():
    ours, stock, x = BothWays(3, 4), nn.LSTM(3, 4, bidirectional=True), torch.randn(7, 2, 3)
    reverse = {f"{name}_reverse": weight for name, weight in ours.back.state_dict().items()}
    stock.load_state_dict(ours.onward.state_dict() | reverse)
    for clip, length in enumerate([4, 7]):
        torch.testing.assert_close(ours(x, [4, 7])[:length, clip], stock(x[:length, clip])[0])


def test_a_blank_parts_double_letters():
    assert spell(torch.tensor([1, 0, 2, 2, 0, 2, 1, 0, 1, 3, 1]), [" ", "a", "b"]) == "aa b"


def test_cues_follow_a_rising_tone_and_are_undefined_in_silence():
    t = np.arange(44_100) / 44_100
    rising = 0.1 * np.sin(2 * np.pi * 120 * np.expm1(0.5 * t) / 0.5)
    cues = cue_tracks(np.float32(np.r_[rising, np.zeros(22_050)]), 44_100)
    log_f0, voicing, change, energy, _ = cues[5:45].T
    assert log_f0 == pytest.approx(np.log(120) + 0.01 * np.arange(5, 45), abs=0.005)
    assert voicing.all()
    assert change == pytest.approx(0.01, abs=0.002)
    assert energy == pytest.approx(np.log(0.005), abs=0.1)
    np.testing.assert_array_equal(cues[60], [np.nan, 0, np.nan, np.nan, np.nan])


@pytest.mark.parametrize("slope", [0, -6])
def test_tilt_is_in_decibels_an_octave(slope):
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(size=32_000))
    hz = np.fft.rfftfreq(32_000, 1 / 16_000).clip(50)
    noise = np.fft.irfft(spectrum * 10 ** (slope * np.log2(hz / 50) / 20))
    assert tilt_track(noise, 16_000)[1].mean() == pytest.approx(slope, abs=0.3)


def test_an_undefined_cue_adds_nothing_to_the_loss():
    clip = hum(0.5)
    cues = torch.from_numpy(cue_tracks(clip.audio, clip.rate))
    bands = spectrogram(clip)[: len(cues)]
    model = ProsodyEncoder(bands, cues)
    cues[10:, 0] = cues[:, 4] = torch.nan
    losses, guesses = model.losses(bands, cues), model.predict(bands).detach()
    errors = ((guesses - cues) / model.cues.spread)[:, 0].square()
    assert losses["log_f0"].item() == pytest.approx(errors.nanmean().item(), rel=1e-3)
    assert losses["voicing"].item() == pytest.approx(nn.BCELoss()(guesses[:, 1], cues[:, 1]).item(), rel=1e-4)
    assert losses["tilt"] == 0
    sum(losses.values()).backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


def test_the_prosody_encoder_learns_pitch_and_energy_for_clips_it_never_heard(tmp_path):
    rng, files = np.random.default_rng(0), [tmp_path / f"{n}.wav" for n in range(32)]
    for n, file in enumerate(files):
        hum(0.5, rng.uniform(100, 250), seed=n).save(file)
    model = train_prosody(files[:24], 15, 0, torch.device("cpu"), tmp_path / "prosody.safetensors")
    scores = {row["cue"]: row["score"] for row in score_prosody(model, files[24:])}
    assert tuple(scores) == CUES
    assert min(scores["log_f0"], scores["log_energy"]) > 0.7
    assert represent(model, read_audio(files[0])).shape == (26, 64)


def clustered(rng, speakers, seeds, speaker_spread, seed_spread):
    """Differences in errors between two systems whose rates differ by 0.01 on average."""
    groups = np.repeat(np.arange(speakers), rng.integers(3, 15, speakers))
    words = rng.integers(5, 30, len(groups))
    rates = 0.2 + rng.normal(0, speaker_spread, speakers)[groups] + rng.normal(0, seed_spread, (seeds, 1))
    return rng.poisson(words * rates.clip(0)) - rng.poisson(words * 0.19, rates.shape), words, groups


@pytest.mark.parametrize("design", [(30, 1, 0, 0), (30, 1, 0.05, 0), (6, 1, 0.03, 0), (30, 5, 0.02, 0.02)])
def test_the_bootstrap_covers_at_its_nominal_rate(design):
    rng = np.random.default_rng(0)
    found = [hierarchical_bootstrap(*clustered(rng, *design), draws=600, seed=n) for n in range(400)]
    assert 0.92 <= np.mean([each.low <= 0.01 <= each.high for each in found]) <= 0.98
    assert np.mean([(each.p < 0.05) == (each.low > 0 or each.high < 0) for each in found]) > 0.97


def test_the_plain_bounds_are_those_of_numpys_own_poisson_weights():
    rng = np.random.default_rng(1)
    differences, words, groups = clustered(rng, 12, 3, 0.03, 0.02)
    items = rng.poisson(1, (20_000, 12))[:, groups] * rng.poisson(1, (20_000, len(words)))
    seeds = rng.poisson(1, (20_000, 3))
    with np.errstate(invalid="ignore"):
        ratios = (items @ differences.T * seeds).sum(axis=1) / (items @ words * seeds.sum(axis=1))
    found = hierarchical_bootstrap(differences, words, groups)
    assert found.value == pytest.approx(differences.sum() / 3 / words.sum())
    assert [found.plain_low, found.plain_high] == pytest.approx(
        np.nanquantile(ratios, [0.025, 0.975]), abs=0.003
    )


def test_the_bootstrap_holds_few_draws_at_a_time_and_needs_two_groups():
    tracemalloc.start()
    hierarchical_bootstrap(np.arange(5000) % 3, np.full(5000, 9), np.arange(5000) % 70, draws=10_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    assert np.isnan(hierarchical_bootstrap([1, 2], [5, 5], ["a", "a"]).p)
