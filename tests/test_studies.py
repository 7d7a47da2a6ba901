import json

import numpy as np
import pandas as pd
import pytest
import torch

import interp
from interp import Direction, InterpError, Sampling
from interp.activations.passes import Take
from interp.models.decode import Generation
from interp.speech.audio import read_audio
from interp.steering.direction import random_like
from interp.steering.finding import Contrast, Reading
from interp.steering.recordings import Deliveries, matched_sets
from interp.studies.emotion import delivery, depth, override


def heard(baseline, steered, wer=0.0):
    """Angry sentences pushed toward sad; the first so many of 24 are heard as sad."""
    return pd.DataFrame(
        {"words": "angry", "emotion": "sad", "condition": condition, "sentence": n}
        | {"heard": "sad" if n < count else "angry", "wer": wer * (condition == "steered")}
        for condition, count in {"baseline": baseline, "steered": steered, "random": baseline}.items()
        for n in range(24)
    )


@pytest.mark.parametrize(
    ("steered", "wer", "net", "verdict"),
    [(7, 0, 0, "no effect"), (19, 0, 0.5, "steered"), (19, 0.3, 0.5, "words lost")],
)
def test_flips_are_net_of_the_unsteered_rate(steered, wer, net, verdict):
    rows = override.flips(heard(7, steered, wer), ["angry", "sad"]).set_index("toward")
    assert (rows.flipped["sad"], rows.unsteered["sad"]) == (steered / 24, 7 / 24)
    assert (rows.net["sad"], rows.verdict["sad"]) == (net, verdict)
    assert rows.verdict["angry"] == "not scored"


@pytest.mark.parametrize(("degrees", "readable_apart"), [(0, False), (60, True), (90, True)])
def test_delivery_at_a_planted_angle(degrees, readable_apart):
    torch.manual_seed(0)
    axes, radians = torch.eye(16), np.radians(degrees)
    states = torch.randn(60, 2, 1, 16) + 3 * torch.randn(60, 1, 1, 16) * axes[5]
    states[:, 1] += 6 * (np.cos(radians) * axes[0] + np.sin(radians) * axes[1])
    sets = pd.DataFrame({"speaker": np.arange(60) % 10, "set": range(60)})
    found = Deliveries(sets, ["neutral", "sad"], states, states.norm(dim=3), {})
    emotional, flat = ([Reading("", None, x[None], torch.ones(1), None)] * 2 for x in (axes[0], 0 * axes[0]))
    angle = delivery.angles(found, {"sad": Contrast(emotional, flat, {})}, [0], 0).iloc[0]
    assert angle.angle == pytest.approx(degrees, abs=9)
    row = delivery.readability(found, axes[None, :, :1], [0], 0).iloc[0]
    assert row.accuracy > 0.95
    assert row.p < 0.02
    assert (row.accuracy_erased_low > row.floor) == readable_apart


def recordings(folder, texts=("Hi there.", "Good day.")):
    rows = []
    for speaker in range(3):
        for text in texts:
            for emotion, hz in {"Neutral": 120, "sadness": 90, "joy": 250, "fear": 330}.items():
                rows.append((f"{len(rows)}.wav", f"s{speaker}", text.format(len(rows)), emotion))
                tone = 0.1 * np.sin(2 * np.pi * (hz + speaker) * np.arange(8192) / 24_000, dtype=np.float32)
                interp.Clip(tone, 24_000).save(folder / rows[-1][0])
    pd.DataFrame(rows, columns=["path", "speaker", "text", "emotion"]).to_csv(
        folder / "clips.csv", index=False
    )
    return folder / "clips.csv"


def test_a_direction_from_recordings_is_the_mean_of_matched_differences(
    orpheus, orpheus_folder, tmp_path, command
):
    manifest, out = recordings(tmp_path), tmp_path / "sad.safetensors"
    sets = matched_sets(manifest, ["sad"], 60, 0)
    assert (len(sets), sets.groupby("set")[["speaker", "text"]].nunique().max(axis=None)) == (12, 1)
    options = ["--model", orpheus_folder, "--dtype", "float32", "--out", out]
    assert command("direction", "--emotion", "sad", "--from", manifest, *options)[0] == 0
    clips = [
        interp.Clip(clip.audio, clip.rate, text)
        for clip, text in zip(map(read_audio, sets.file), sets.text, strict=True)
    ]
    means = np.array([interp.read_states(orpheus, clip, 2).states[2].mean(0) for clip in clips])
    np.testing.assert_allclose(Direction.load(out).vectors[2], (means[1::2] - means[::2]).mean(0), atol=1e-4)
    assert "no angry clips" in command("direction", "--emotion", "angry", "--from", manifest, *options)[2]


def test_recordings_of_different_words_are_no_study_of_delivery(orpheus, tmp_path):
    manifest = recordings(tmp_path, ["Number {}."])
    with pytest.warns(UserWarning, match="differ in their words"):
        interp.find_direction(orpheus, "sad", recordings=manifest, sets=1)
    with pytest.raises(InterpError, match="same words"):
        interp.study_delivery(orpheus, manifest, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("head_gain", "swamped", "verdict"),
    [(30, False, "moves the tokens"), (0, False, "arrives, not acted on"), (0, True, "never arrives")],
)
def test_depth_tells_a_lost_plan_from_a_deaf_head(orpheus_folder, monkeypatch, head_gain, swamped, verdict):
    model = interp.load(orpheus_folder, "cpu", "float32")
    monkeypatch.setattr(model, "speech_frames", lambda made: np.ones(len(made.tokens) // 7, bool))
    model.lm.lm_head.weight = torch.nn.Parameter(model.lm.lm_head.weight.clone(), False)
    model.lm.lm_head.weight[:, 0] *= head_gain
    for block in model.blocks[2:]:  # these pass the push on untouched, and never read it
        block.input_layernorm.weight[0] = block.post_attention_layernorm.weight[0] = 0
        block.mlp.down_proj.weight[0] = block.self_attn.o_proj.weight[0] = 0
    model.blocks[3].mlp.down_proj.weight *= 100 if swamped else 1
    planted, rows = Direction(torch.eye(64)[[0] * 5], torch.ones(5), {}), []
    for n in range(6):
        tokens = model.layout.tokens(np.random.default_rng(n).integers(4096, size=(3, 7)))
        clip = model.clip(Generation(tokens, "end"), "Hi.", "tara", 0)
        follower = depth.Follower(model, Take(clip, model.times(tokens), tokens), 2)
        for condition, pushed in {"steered": planted, "random": random_like(planted, n)}.items():
            labels = {"emotion": "sad", "condition": condition, "sentence": n}
            rows += [labels | row for row in follower.follow(pushed.at(2, 1), planted)]
    _, tables = depth.summarise_depth(pd.DataFrame(rows))
    assert tables["survival"].along_push[0] == pytest.approx(1, abs=1e-4)
    assert list(tables["diagnosis"].verdict) == [verdict]


@pytest.fixture(scope="module")
def whole(orpheus, tmp_path_factory):
    """Every study on random weights, with clips of half a second."""
    folder = tmp_path_factory.mktemp("whole")
    stories = pd.DataFrame(
        {"story": f"<b>{n}", "text": f"Line {n} {word}.", "emotion": emotion}
        for n in range(6)
        for word, emotion in {"a": "neutral", "b": "joy", "c": "surprise", "d": "sad"}.items()
    )
    stories.to_csv(folder / "stories.csv", index=False)
    asked = {"stories": folder / "stories.csv", "recordings": recordings(folder), "out": folder / "run"}
    asked |= {"quick": True, "sampling": Sampling(max_seconds=0.5), "whisper": "openai/whisper-tiny"}
    with pytest.warns(UserWarning):
        return interp.study_emotion(orpheus, **asked), asked


def test_the_whole_study_runs_on_an_orpheus_checkpoint(whole, orpheus, capsys):
    from interp.report.experiments import print_study

    result, asked = whole
    assert {"sweep", "override", "arcs", "delivery", "depth"} <= set(result.study)
    assert result.set_index("figure").paper["lag-one autocorrelation"] == 0.7652
    print_study(result)
    printed = capsys.readouterr().out
    assert f"Measured on {orpheus.name}" in printed
    assert "narration shift, surprise (not scored)" in printed
    assert all((asked["out"] / part / "report.html").exists() for part in result.attrs["parts"])


def test_arcs_resumes_and_prints_its_pairs(whole, orpheus_folder, command):
    folder, options = whole[1]["out"] / "arcs", ["--quick", "--max-seconds", 0.5, "--dtype", "float32"]
    before = json.loads((folder / "result.json").read_bytes())
    first, second, *_ = sorted(folder.glob("audio/baseline/*.wav"))
    first.unlink()
    kept = second.stat().st_mtime_ns
    options += [
        "--model",
        orpheus_folder,
        "--whisper",
        "openai/whisper-tiny",
        "--scale",
        before["meta"]["scale"],
    ]
    status, out, _ = command(
        "study", "arcs", "--stories", whole[1]["stories"], *options, "--out", folder, "--json"
    )
    after = json.loads(out)
    assert (status, after["rows"], after["meta"]["tables"]) == (0, before["rows"], before["meta"]["tables"])
    assert (first.exists(), second.stat().st_mtime_ns) == (True, kept)
    assert {row["pair"] for row in after["rows"]} == {"read-story", "audio-story", "read-audio"}
    assert all({"r", "r_detrended"} <= row.keys() for row in after["rows"])


def test_the_cursor_follows_the_story(whole, browser):
    page = (whole[1]["out"] / "arcs" / "report.html").read_text(encoding="utf-8")
    seek = """<script>
    const audio = document.getElementById("narration");
    const end = JSON.parse(document.getElementById("stories").textContent)[0].sentences.at(-1).end;
    Object.defineProperty(audio, "currentTime", { value: end / 2 });
    audio.dispatchEvent(new Event("timeupdate"));
    </script>"""
    shown = browser(page + seek)
    assert 'x1="500"' in shown
    assert shown.count("<polyline") == shown.count(" points=") == 4
    assert "<option>&lt;b&gt;" in shown
