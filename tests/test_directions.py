import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
import transformers
from checkpoints import write_orpheus
from safetensors.torch import save_file

import interp
from interp import Direction, InterpError, Sampling
from interp.emotions import EMOTIONS
from interp.steering.direction import random_like
from interp.steering.doses import parse_layers, parse_scales
from interp.steering.sentences import bundled, read_sentences
from interp.steering.targets import Target

SHORT = Sampling(max_seconds=0.3)
OWN = {"texts": ["Oh no.", "Alas, it is so."], "flat_texts": ["A door.", "A long wall."], "sampling": SHORT}


def made_up(name="sad", seed=0, width=8):
    vectors = torch.randn(5, width, generator=torch.Generator().manual_seed(seed))
    return Direction(vectors, torch.arange(1.0, 6), {"emotion": name, "model": "m", "fingerprint": "f"})


def test_bundled_sets_are_large_matched_and_apart():
    sets = {name: bundled(name) for name in (*EMOTIONS, "test")}
    assert len(sets["test"]) == 12
    assert all(len(sets[name]) >= 24 for name in EMOTIONS)
    lengths = [np.mean(list(map(len, sets[name]))) for name in EMOTIONS]
    assert max(lengths) / min(lengths) < 1.1
    everything = [text for texts in sets.values() for text in texts]
    assert len(set(everything)) == len(everything)
    training = "".join(path.read_text() for path in (Path(__file__).parents[1] / "recipes").rglob("*.csv"))
    assert len(training) > 50_000
    assert not [text for text in everything if text in training]


def test_sentence_files_as_people_save_them(tmp_path):
    file = tmp_path / "texts.txt"
    file.write_bytes("\ufeffOne café.\r\n\r\n  Two\u00a0 more. \r\nOne café.\r\n".encode())
    assert read_sentences(file) == ["One café.", "Two more."]
    for encoding in ("cp1252", "utf-16", "utf-16-le"):
        file.write_bytes("One café.".encode(encoding))
        with pytest.raises(InterpError, match="UTF-8"):
            read_sentences(file)


def test_a_direction_is_the_difference_of_clip_means_over_speech(orpheus, monkeypatch):
    def later_frames(generation):
        return np.arange(len(generation.tokens) // 7) >= 1

    monkeypatch.setattr(orpheus, "speech_frames", later_frames)
    found = interp.find_direction(orpheus, "woe", seed=3, **OWN)

    def states(texts):
        seen = []
        for clip in orpheus.speak(texts, seed=3, sampling=SHORT):
            if len(clip.tokens) > 7:
                hidden = orpheus.lm.model(
                    **orpheus.inputs(orpheus.prompt(clip.text), clip.tokens), output_hidden_states=True
                )
                seen.append(hidden.hidden_states[2][0, 6 - len(clip.tokens) : -1])
        return seen

    emotional, flat = states(OWN["texts"]), states(OWN["flat_texts"])
    means = [torch.stack([clip.mean(0) for clip in clips]).mean(0) for clips in (emotional, flat)]
    torch.testing.assert_close(found.vectors[2], means[0] - means[1], atol=1e-4, rtol=1e-4)
    assert float(found.norms[2]) == pytest.approx(
        np.mean([clip.norm(dim=1).mean() for clip in flat]), rel=1e-4
    )


def test_the_cache_is_keyed_on_all_that_made_it(orpheus, orpheus_folder, tmp_path):
    first = interp.find_direction(orpheus, "woe", **OWN)
    again = interp.load(orpheus_folder, "cpu", "float32")
    assert interp.find_direction(again, "woe", **OWN).identity == first.identity
    assert "lm" not in vars(again)

    changes = [
        {"seed": 1},
        {"voice": "leo"},
        {"sampling": replace(SHORT, top_k=2)},
        {"texts": ["Woe is me."]},
    ]
    others = [interp.find_direction(orpheus, "woe", **(OWN | change)) for change in changes]
    others.append(interp.find_direction(interp.load(orpheus_folder, "cpu"), "woe", **OWN))
    retrained = interp.load(write_orpheus(tmp_path / "other", seed=1), "cpu", "float32")
    others.append(interp.find_direction(retrained, "woe", **OWN))
    assert len({each.identity for each in (first, *others)}) == 7
    with pytest.raises(InterpError, match="made for other weights"):
        retrained.speak("Hi.", steer=first.at(2, 0.1))


def test_a_dose_and_its_random_control_have_the_asked_norm():
    sad = made_up()
    dose, control = sad.at(layer=3, scale=-0.25).vectors[3], random_like(sad, 1).at(3, -0.25).vectors[3]
    torch.testing.assert_close(dose, -0.25 * 4 * sad.vectors[3] / sad.vectors[3].norm())
    assert float(control.norm()) == pytest.approx(1.0)
    assert not torch.equal(control, random_like(sad, 2).at(3, -0.25).vectors[3])
    ramp = sad.at([1, 2], [0, 0.5])
    assert (list(ramp.vectors), ramp.gains(6, 4).tolist()) == ([1, 2], [0, 0.125, 0.25, 0.375, 0.5, 0.5])
    for layer, scale in ((5, 1), (-1, 1), (1.5, 1), (1, float("nan")), (1, 1e9)):
        with pytest.raises(InterpError):
            sad.at(layer, scale)


def test_directions_mix(orpheus):
    sad, fear = made_up(), made_up("fear", 1)
    mixed = sad - 0.5 * fear
    assert mixed.name == "sad-0.5*fear"
    torch.testing.assert_close(mixed.vectors, sad.vectors - fear.vectors / 2)
    with pytest.raises(InterpError, match="different models"):
        sad + replace(fear, meta={"fingerprint": "g"})
    target = Target("Sadness - 0.5*scared", orpheus, SHORT)
    assert (target.name, target.emotion) == ("sad-0.5*fear", "sad")


def test_files(tmp_path):
    made_up().save(tmp_path / "sad.safetensors")
    for path in (tmp_path / "sad.safetensors", Path(__file__).parent / "samples" / "direction-1.safetensors"):
        loaded = Direction.load(path)
        assert (loaded.meta, loaded.norms.tolist(), loaded.vectors.shape) == (
            made_up().meta,
            [1, 2, 3, 4, 5],
            (5, 8),
        )
    (tmp_path / "cut").write_bytes((tmp_path / "sad.safetensors").read_bytes()[:-9])
    with pytest.raises(InterpError, match="can't be read"):
        Direction.load(tmp_path / "cut")
    save_file({"x": torch.zeros(1)}, tmp_path / "new", {"kind": "direction", "format": "2"})
    with pytest.raises(InterpError, match="newer"):
        Direction.load(tmp_path / "new")
    with pytest.raises(InterpError, match="exists"):
        made_up().save(tmp_path / "new")


def test_grids_as_typed():
    assert parse_layers("10-22:4, 3,18+14,10") == [(10,), (14,), (18,), (22,), (3,), (14, 18)]
    assert parse_layers([*range(2), (3, 4)]) == [(0,), (1,), (3, 4)]
    assert parse_scales("-0.5,0..0.5") == parse_scales([-0.5, (0, 0.5)]) == [(-0.5,), (0.0, 0.5)]
    for wrong in ("", "22-10", "-1", "1.5"):
        with pytest.raises(InterpError):
            parse_layers(wrong)


def test_export_builds_the_dose_in(command, tmp_path):
    made_up().save(tmp_path / "sad.safetensors")
    words = "export", "--gguf", tmp_path / "sad.safetensors", "--layer", 3, "--scale", 0.5
    status, out, _ = command(*words)
    (tensor,) = gguf.GGUFReader(out.strip()).tensors
    assert (status, tensor.name) == (0, "direction.2")
    np.testing.assert_allclose(tensor.data, made_up().at(3, 0.5).vectors[3])
    assert command(*words)[0] == 2
    assert "layer 2 or later" in command("export", tmp_path / "sad.safetensors", "--layer", 1)[2]


@pytest.mark.skipif(not shutil.which("llama-debug"), reason="needs llama.cpp's llama-debug on PATH")
def test_llama_cpp_adds_the_vector_at_the_same_layer(tmp_path):
    torch.manual_seed(0)
    shape = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 4, "num_attention_heads": 2}
    lm = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=259, initializer_range=0.1, **shape)
    )
    write_gguf(lm, tmp_path / "model.gguf")
    push = made_up(width=64).at(2, 1.0)
    interp.export_gguf(push, tmp_path / "push.gguf")
    arguments = [
        "-m",
        "model.gguf",
        "--control-vector",
        "push.gguf",
        "-p",
        "hello",
        "--save-logits",
        "-t",
        "1",
    ]
    subprocess.run(["llama-debug", *arguments], cwd=tmp_path, check=True, capture_output=True)
    theirs = np.fromfile(tmp_path / "data" / "llamacpp-model.bin", np.float32)
    ids = torch.tensor(np.fromfile(tmp_path / "data" / "llamacpp-model-tokens.bin", np.int32))[None]

    errors = []
    for block in lm.model.layers:
        with block.register_forward_hook(lambda _, __, output: output + push.vectors[2]), torch.no_grad():
            errors.append(np.abs(lm(ids).logits[0, -1].numpy() - theirs).max())
    assert errors.pop(1) < 0.01
    assert min(errors) > 0.1


def write_gguf(lm, path):
    writer, names = gguf.GGUFWriter(path, "llama"), gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 4)
    writer.add_context_length(64)
    writer.add_embedding_length(64)
    writer.add_feed_forward_length(64)
    writer.add_block_count(4)
    writer.add_head_count(2)
    writer.add_layer_norm_rms_eps(lm.config.rms_norm_eps)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))])
    writer.add_token_types([2, 3, 3, *[6] * 256])
    for name, weight in lm.state_dict().items():
        if (
            "q_proj" in name or "k_proj" in name
        ):  # llama.cpp keeps the two halves of a rotary pair side by side
            weight = weight.view(2, 2, 16, 64).transpose(1, 2).reshape(64, 64)
        writer.add_tensor(names.get_name(name, (".weight",)), weight.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
