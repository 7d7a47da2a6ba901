import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from snac import SNAC
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM

import interp
from interp import InterpError
from interp.models.decode import Generation
from interp.models.orpheus import Orpheus
from interp.models.speaker import clip_seed

LAYOUT = Orpheus.layout
LOWEST = [128266, 132362, 136458, 140554, 144650, 148746, 152842]
HIGHEST = [132361, 136457, 140553, 144649, 148745, 152841, 156937]


def test_prompt_is_the_training_prefix(orpheus):
    space, h, i = 220, 39, 72
    assert orpheus.prompt("Hi").ids == (
        128259,
        128000,
        83,
        5169,
        25,
        space,
        h,
        i,
        128009,
        128260,
        128261,
        128257,
    )
    assert LAYOUT.stop == 128258


def test_control_spellings_stay_text(orpheus, orpheus_folder):
    text = "a <custom_token_2> b <|eot_id|> <|begin_of_text|>"
    assert 128258 in Tokenizer.from_file(str(orpheus_folder / "tokenizer.json")).encode(text).ids
    assert max(orpheus.prompt(text).ids[2:-4]) < 128000


def test_loads_in_bfloat16_with_one_head(orpheus_folder, orpheus):
    model = interp.load(orpheus_folder, "cpu")
    assert {weight.dtype for weight in model.lm.parameters()} == {torch.bfloat16}
    assert model.lm.lm_head.weight is model.lm.model.embed_tokens.weight
    assert model.fingerprint == orpheus.fingerprint
    assert model.speak("Hello.", sampling=interp.Sampling(max_seconds=0.2))[0].invalid_frames == 0


@pytest.mark.parametrize("head", ["same", "absent", "different"])
def test_weights_are_those_that_transformers_loads(orpheus_folder, tmp_path, head):
    folder = shutil.copytree(orpheus_folder, tmp_path / "copy")
    shard = folder / "model-00004-of-00004.safetensors"
    if head == "different":
        stored = load_file(shard)["lm_head.weight"].clone()
        stored[-1] += 1
        save_file({"lm_head.weight": stored}, shard, {"format": "pt"})
    elif head == "absent":
        save_file({}, shard, {"format": "pt"})
    stock = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16)
    ours = interp.load(folder, "cpu").lm
    for part in ("named_parameters", "named_buffers"):
        torch.testing.assert_close(dict(getattr(ours, part)()), dict(getattr(stock, part)()), rtol=0, atol=0)


def test_both_ends_of_each_band_are_valid():
    frames = LAYOUT.frames(LOWEST + HIGHEST)
    assert (frames.codes.tolist(), frames.invalid) == ([[0] * 7, [4095] * 7], 0)
    assert LAYOUT.allowed(0) == [128258, *range(128266, 132362)]
    assert LAYOUT.allowed(6) == list(range(152842, 156938))


@pytest.mark.parametrize(
    "broken", [LOWEST[:3] + LOWEST[4:], [*HIGHEST[:6], 156938], [128265, *LOWEST[1:]], [83], LOWEST[:2]]
)
def test_a_broken_frame_costs_only_itself(broken):
    for tokens in (LOWEST + broken + HIGHEST, LOWEST + HIGHEST + broken):
        frames = LAYOUT.frames(tokens)
        assert (frames.codes.tolist(), frames.invalid) == ([[0] * 7, [4095] * 7], 1)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.lists(st.integers(0, 4095), min_size=7, max_size=7), max_size=6))
def test_codes_survive_the_layout(codes):
    assert LAYOUT.frames(LAYOUT.tokens(np.array(codes, dtype=int).reshape(-1, 7))).codes.tolist() == codes


def test_sound_is_snacs_own_and_leaves_the_global_generator_alone(orpheus, orpheus_folder):
    tokens = LAYOUT.tokens(np.array([[10, 11, 12, 13, 14, 15, 16], [20, 21, 22, 23, 24, 25, 26]]))
    before = torch.get_rng_state()
    clip = interp.load(orpheus_folder, "cpu").clip(Generation(tokens, "end"), "Hi", "tara", 5)
    assert torch.equal(before, torch.get_rng_state())

    stock = SNAC.from_pretrained(str(orpheus_folder / "snac"))
    levels = [[10, 20], [11, 14, 21, 24], [12, 13, 15, 16, 22, 23, 25, 26]]
    torch.manual_seed(clip_seed(5, "Hi"))
    with torch.no_grad():
        expected = stock.decode([torch.tensor([level]) for level in levels])[0, 0]
    assert (clip.rate, len(clip.audio)) == (24000, 4096)
    np.testing.assert_allclose(clip.audio, expected, atol=1e-6)
    assert not np.array_equal(clip.audio, orpheus.clip(Generation(tokens, "end"), "Hi", "tara", 6).audio)


def test_encoding_drops_repeated_frames_and_keeps_source_times(orpheus, monkeypatch):
    clip = interp.Clip(np.random.default_rng(0).normal(0, 0.3, 4 * 2048).astype("float32"), 24000)
    coarse, middle, fine = (
        level[0] for level in orpheus._codec.model.encode(torch.tensor(clip.audio)[None, None])
    )
    assert orpheus._codec.encode(clip.audio)[1].tolist() == [
        coarse[1],
        middle[2],
        *fine[4:6],
        middle[3],
        *fine[6:8],
    ]

    codes = np.array([[5] * 7, [5, 1, 1, 1, 1, 1, 1], [6] * 7, [5] * 7])
    monkeypatch.setattr(orpheus._codec, "encode", lambda audio: codes)
    tokens, times = orpheus.encode(clip)
    assert tokens == LAYOUT.tokens(codes[[0, 2, 3]])
    np.testing.assert_allclose(times * 24000 / 2048, [[0, 1], [2, 3], [3, 4]])


def test_the_cap_follows_the_text(orpheus):
    def seconds(text):
        return orpheus.request(text, None, 0).cap * 2048 / 24000

    assert 3 < seconds("Yes.") < 5
    assert seconds("A word. " * 55) > 45


def test_mistakes_and_doubts(orpheus):
    with pytest.raises(InterpError, match=r"no voice 'julia'.*tara"):
        orpheus.speak("Hi.", voice="julia")
    with pytest.raises(InterpError, match="nothing to say"):
        orpheus.speak("...")
    with pytest.raises(InterpError, match="2,500 at most"):
        orpheus.speak("word " * 1000)
    with pytest.warns(UserWarning, match="<sad>") as caught:
        orpheus.check_texts(["<sad> Oh <sigh> no."])
    assert len(caught) == 1
    with pytest.warns(UserWarning, match="may skip words"):
        orpheus.check_texts(["word " * 400])


def test_incomplete_weights_are_refused(orpheus_folder, tmp_path):
    folder = shutil.copytree(orpheus_folder, tmp_path / "copy")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 5}))
    with pytest.raises(InterpError, match="incomplete"):
        interp.load(folder, "cpu").speak("Hi.")


def test_a_failed_download_says_how_to_get_access(command, monkeypatch):
    import huggingface_hub

    def refuse(*args, **kwargs):
        raise huggingface_hub.errors.LocalEntryNotFoundError("not served")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", refuse)
    status, out, err = command("steer", "--model", "orpheus")
    assert (status, out) == (2, "")
    assert "https://huggingface.co/canopylabs/orpheus-3b-0.1-ft" in err
    assert "hf auth login" in err


@pytest.mark.parametrize(("gibibytes", "expected"), [(24, "orpheus"), (6, "lyre")])
def test_the_default_model_needs_a_gpu_with_room(monkeypatch, gibibytes, expected):
    from interp.models.loading import default_speaker

    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (gibibytes * 2**30,) * 2)
    assert default_speaker(torch.device("cuda")) == expected
    assert default_speaker(torch.device("cpu")) == "lyre"
