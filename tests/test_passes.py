"""Single passes must give the stock models' own states."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from listeners import FAMILIES, hum, write_encoder
from safetensors.torch import load_file, save_file
from transformers import Wav2Vec2FeatureExtractor, WhisperFeatureExtractor

import interp
from interp import InterpError, Patch, ProjectOut, read_states
from interp.activations.passes import Pass
from interp.probes import fit_eraser

TEXT = "The bus leaves at nine."


def hooked(blocks, run):
    """Layer 0 and each block's output, by plain hooks."""
    found = []
    hooks = [blocks[0].register_forward_pre_hook(lambda _, args: found.append(args[0]))]
    hooks += [
        b.register_forward_hook(lambda _, __, y: found.append(y[0] if type(y) is tuple else y))
        for b in blocks
    ]
    with torch.no_grad():
        run()
    for hook in hooks:
        hook.remove()
    return torch.cat(found).numpy()


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wavlm")
    write_encoder(folder, "wavlm-base")
    return interp.load(folder, "cpu")


@pytest.mark.parametrize("family", [*FAMILIES, "whisper"])
def test_each_family_matches_transformers_alone_and_beside_a_longer_louder_clip(family, tmp_path):
    stock, model = write_encoder(tmp_path, family), interp.load(tmp_path, "cpu")
    clips = [hum(0.51, gain=0.005), hum(3, gain=0.5)]
    plan = Pass(model, (0, 1, 2, 3))
    together = {piece.take: piece.states[:, :, 0] for piece in plan.pieces([plan.take(c) for c in clips])}
    whisper = family == "whisper"
    extractor = WhisperFeatureExtractor() if whisper else Wav2Vec2FeatureExtractor.from_pretrained(tmp_path)
    for number, clip in enumerate(clips):
        inputs = extractor(clip.audio, sampling_rate=16_000, return_tensors="pt")
        expected = hooked((stock if whisper else stock.encoder).layers, lambda inputs=inputs: stock(**inputs))
        alone = read_states(model, clip)
        assert len(alone.times) == (np.ceil(clip.seconds * 50) if whisper else expected.shape[1])
        expected = expected[:, : len(alone.times)]
        np.testing.assert_allclose(np.array(list(alone.states.values())), expected, atol=2e-4)
        np.testing.assert_allclose(together[number], expected, atol=2e-4)
    rough = read_states(model.quantised(), clip, 3).states[3]
    assert 0 < np.linalg.norm(rough - expected[3]) < 0.05 * np.linalg.norm(expected[3])


def test_frames_have_their_times_at_any_sample_rate(encoder):
    times = read_states(encoder, hum(1, rate=24_000), 0).times
    assert times.mean(axis=1) == pytest.approx(0.0125 + 0.02 * np.arange(49))
    with pytest.raises(InterpError, match="shorter than one frame"):
        read_states(encoder, hum(399 / 16_000))


def test_a_long_file_goes_in_windows_that_leave_no_gap(tmp_path):
    stock = write_encoder(tmp_path, "xlsr")
    (tmp_path / "preprocessor_config.json").write_text('{"do_normalize": false}')
    clip = hum(61)
    expected = hooked(stock.encoder.layers, lambda: stock(torch.tensor(clip.audio)[None]))[0]
    # Layer 0 of this family sees 1.3 s to each side, which the windows' context covers.
    np.testing.assert_allclose(
        read_states(interp.load(tmp_path, "cpu"), clip, 0).states[0], expected, atol=2e-4
    )


def test_a_pass_stops_at_the_deepest_layer_asked_for(encoder):
    calls = []
    with encoder.module.encoder.layers[2].register_forward_pre_hook(lambda *_: calls.append(1)):
        read_states(encoder, hum(0.5), [1, 2])
        assert not calls
        read_states(encoder, hum(0.5), 3)
        assert calls


def test_old_checkpoints_load_and_incomplete_ones_are_refused(tmp_path):
    write_encoder(tmp_path, "hubert-base")
    expected = read_states(interp.load(tmp_path, "cpu"), hum(0.5), 3).states[3]
    weights = {name: tensor.clone() for name, tensor in load_file(tmp_path / "model.safetensors").items()}
    (tmp_path / "model.safetensors").unlink()
    old = "parametrizations.weight.original"
    renamed = {k.replace(f"{old}0", "weight_g").replace(f"{old}1", "weight_v"): v for k, v in weights.items()}
    torch.save(renamed, tmp_path / "pytorch_model.bin")
    assert (read_states(interp.load(tmp_path, "cpu"), hum(0.5), 3).states[3] == expected).all()
    del weights["encoder.layers.1.attention.k_proj.weight"]
    save_file(weights, tmp_path / "model.safetensors", {"format": "pt"})
    with pytest.raises(InterpError, match=r"lack encoder\.layers\.1"):
        read_states(interp.load(tmp_path, "cpu"), hum(0.5))


def test_a_projection_empties_its_subspace_and_reaches_deeper_layers(encoder):
    clip, vectors = hum(1), np.random.default_rng(0).normal(size=(32, 4))
    plain, edited = (read_states(encoder, clip, edits=e).states for e in ([], [ProjectOut(1, vectors)]))
    assert (edited[0] == plain[0]).all() and np.abs(edited[1] @ vectors).max() < 1e-4
    assert np.abs(edited[3] - plain[3]).max() > 0.1
    eraser = fit_eraser(plain[2], np.arange(49) % 3, "leace")
    erased = read_states(encoder, clip, 2, edits=[ProjectOut(2, eraser)]).states[2]
    np.testing.assert_allclose(erased, eraser(plain[2]), atol=1e-4)


def test_patching_a_whole_layer_gives_the_other_clips_later_states(encoder):
    donor, clip = read_states(encoder, hum(1, 300)).states, hum(1, seed=1)
    np.testing.assert_allclose(
        read_states(encoder, clip, edits=[Patch(0, donor[0])]).states[3], donor[3], atol=1e-5
    )
    part = read_states(encoder, clip, 2, edits=[Patch(2, donor[2][:5], start=10)]).states[2]
    changed = (part != read_states(encoder, clip, 2).states[2]).any(axis=1)
    assert list(np.flatnonzero(changed)) == [10, 11, 12, 13, 14] and (part[10:15] == donor[2][:5]).all()


def test_users_can_write_their_own_nnsight_code(encoder, orpheus):
    clip = hum(0.5)
    with encoder.trace(clip):
        heard = encoder.traced_blocks[1].output[0].save()
    np.testing.assert_allclose(heard[0], read_states(encoder, clip, 2).states[2], atol=2e-4)
    with orpheus.trace(TEXT):
        orpheus.traced_blocks[-1].output[:] = 0
        logits = orpheus.traced.lm_head.output.save()
    assert not logits.any()


@pytest.mark.parametrize("scale", [None, 0.5, [0, 1]])
def test_a_speakers_states_are_those_it_had_while_generating(orpheus, scale):
    vectors = torch.randn(orpheus.layers + 1, orpheus.width, generator=torch.Generator().manual_seed(0))
    push = scale and interp.Direction(vectors, torch.ones(len(vectors)), {}).at(1, scale)
    sampling = replace(orpheus.sampling, max_seconds=0.5)
    ((_, made),) = orpheus.generate([orpheus.request(TEXT, "leo", 0, push, sampling)], sampling, record=True)
    clip = orpheus.clip(made, TEXT, "leo", 0)
    states = np.stack(list(read_states(orpheus, clip, steer=push).states.values()), axis=1)
    np.testing.assert_allclose(states, made.states, atol=1e-4)


def test_a_recording_is_read_where_each_token_is_predicted(orpheus):
    clip = replace(hum(1), text=TEXT)
    tokens, times = orpheus.encode(clip)
    inputs = orpheus.inputs(orpheus.prompt(TEXT, "mia"), tokens)
    expected = hooked(orpheus.blocks, lambda: orpheus.lm.model(**inputs))[2, -len(tokens) - 1 : -1]
    every = read_states(orpheus, clip, 2, slot="all", voice="mia")
    np.testing.assert_allclose(every.states[2].reshape(len(tokens), -1), expected, atol=1e-5)
    assert (every.times == times).all()
    assert (read_states(orpheus, clip, 2, slot=3, voice="mia").states[2] == every.states[2][:, 3]).all()
    patched = read_states(orpheus, clip, 2, slot="all", edits=[Patch(2, every.states[2])])
    assert (patched.states[2] == every.states[2]).all()


def test_mistakes_get_a_message(encoder, orpheus):
    for model, options, message in [
        (encoder, {"layers": 4}, "choose from 0 to 3"),
        (encoder, {"slot": 0}, "only listens"),
        (encoder, {"edits": [ProjectOut(1, np.ones(5))]}, "shape"),
        (encoder, {"edits": [Patch(1, np.ones((3, 5)))]}, "shape"),
        (orpheus, {"slot": 7}, "choose from 0 to 6"),
        (orpheus, {}, "needs the words"),
    ]:
        with pytest.raises(InterpError, match=message):
            read_states(model, hum(0.5), **options)
