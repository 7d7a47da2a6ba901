"""The whole study on hums whose pitch is known, with a tiny encoder and a tiny masked LM."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from listeners import hum, write_encoder
from safetensors.torch import load_file, save_file

import interp
from interp import validate_style
from interp.activations.pooled import Pooled, clip_key, layer_at
from interp.activations.rows import Rows
from interp.models.texts import SHORT_NAMES, TextModel, load_text_model
from interp.probes.suite import Suite
from interp.studies.style import labelling

CUES = ["anchor", "bishop", "candle", "dragon", "engine", "forest", "garden", "hammer"]
FILLERS = ["the", "a", "and", "of", "river", "stone", "paper", "glass"]


@pytest.fixture(scope="module")
def listener(tmp_path_factory):
    write_encoder(folder := tmp_path_factory.mktemp("listener"), "wav2vec2-base")
    return folder


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    from transformers import BertConfig, BertForMaskedLM, BertTokenizer

    folder, words = tmp_path_factory.mktemp("reader"), ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *CUES, *FILLERS]
    BertTokenizer(vocab={word: n for n, word in enumerate([*words, "[MASK]"])}).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    BertForMaskedLM(BertConfig(vocab_size=len(words) + 1, **sizes)).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    """One speaker and no sessions. Each cue word has a pitch of its own."""
    folder, random, rows = tmp_path_factory.mktemp("hums"), np.random.default_rng(0), []
    for n, style in enumerate(random.permutation(112) % len(CUES)):
        hum(random.uniform(0.4, 0.5), 90 * 1.3**style, seed=style).save(folder / f"{n:03d}.wav")
        text = " ".join(random.permutation([CUES[style], *random.choice(FILLERS, 2)]))
        rows.append({"path": f"{n:03d}.wav", "text": text, "speaker": "<b>Zoë</b>", "emotion": CUES[style]})
    pd.DataFrame(rows).to_csv(folder / "clips.csv", index=False)
    return folder / "clips.csv"


def table_of(manifest):
    table = pd.read_csv(manifest)
    return table.assign(path=[str(manifest.parent / path) for path in table["path"]])


def forbid(monkeypatch, *places):
    for owner, name in places:
        monkeypatch.setattr(owner, name, lambda *_, name=name, **__: pytest.fail(f"{name} ran again"))


def test_a_killed_study_resumes_and_finds_a_planted_link(
    command, manifest, listener, reader, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    words, fits, real = (
        ("study", "style", manifest, "--model", listener, "--text-model", reader),
        [],
        Suite.guesses,
    )

    def guesses(suite, labels):
        fits.append(suite)
        if len(fits) == 5:
            raise RuntimeError("killed")
        return real(suite, labels)

    monkeypatch.setattr(Suite, "guesses", guesses)
    with pytest.raises(RuntimeError, match="killed"):
        command(*words, "--json")
    forbid(monkeypatch, (Pooled, "_compute"), (TextModel, "embed"), (labelling, "style_clusters"))
    status, out, _ = command(*words, "--json")
    assert status == 0
    assert len(fits) == 5 * 2 + 1  # two fits for each of five arms, and the one that was killed

    found = json.loads(out)
    rows, meta = pd.DataFrame(found["rows"]).set_index("arm"), found["meta"]
    assert set(rows["speaker"]) == {"<b>Zoë</b>"}
    assert np.allclose(rows["top3"] - rows["floor"], rows["lift"])
    assert rows["lift"][["tfidf", "content", "embedding"]].min() > 0.4
    assert rows["p"][["length", "function"]].min() > 0.05 > rows["p"]["tfidf"]
    assert "too few speakers" in " ".join(meta["notes"])
    assert [each["verdict"] for each in meta["verdicts"]][::2] == ["holds in part", "not tested"]
    page = (tmp_path / meta["out"] / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;Zoë" in page and "<b>Zoë" not in page and 'data-mp3="/' in page
    profiles = pd.read_parquet(tmp_path / meta["out"] / "clusters.parquet")
    lowest = profiles.sort_values("pitch").iloc[0]
    assert lowest["pitch"] == pytest.approx(12 * np.log2(0.9), abs=2) and "anchor" in lowest["words"]

    forbid(monkeypatch, (Suite, "guesses"))
    status, out, _ = command(*words, "--select", "test")
    assert status == 0 and "optimistic" in out and "P2" in out
    assert len(list(tmp_path.glob("runs/*/result.json"))) == 2
    status, _, error = command(*words, "--seed", 1, "--out", meta["out"])
    assert status == 2 and "other settings" in error


def test_pooled_states_are_the_frames_mean_and_follow_the_file(listener, tmp_path):
    model, file = interp.load(listener), str(tmp_path / "a.wav")
    pooled = Pooled(model)
    for hertz, seconds in ((120, 0.5), (300, 0.7)):
        hum(seconds, hertz).save(file)
        pooled.fill([file])
        expected = interp.read_states(model, file).states[model.layers].mean(axis=0)
        assert np.allclose(pooled.states([clip_key(file)], 7)[0], expected, atol=1e-5)
    assert [layer_at(depth, 24) for depth in (1, 3, 7)] == [3, 10, 24] and layer_at(1, 2) == 1


def test_a_damaged_part_of_the_cache_is_computed_again():
    rows, asked = Rows("squares", 1), []

    def squares(numbers):
        asked.extend(numbers)
        return {"square": np.square(numbers)}

    rows.fill({"a": 1, "b": 2, "c": 3}, squares, "", part=1)
    damaged = next(rows.folder.iterdir())
    damaged.write_bytes(damaged.read_bytes()[:-1])
    rows.fill({"c": 3, "b": 2, "a": 1}, squares, "")
    assert len(asked) == 4
    assert rows.read(["c", "a", "c", "b"], "square").tolist() == [9, 1, 9, 4]


def test_a_masked_lm_is_mean_pooled_and_an_incomplete_one_is_refused(reader, tmp_path):
    from transformers import AutoModel, AutoTokenizer

    inputs = AutoTokenizer.from_pretrained(reader)("the dragon", return_tensors="pt")
    expected = AutoModel.from_pretrained(reader)(**inputs).last_hidden_state.mean(dim=1).detach()
    assert np.allclose(load_text_model(reader).embed(["the dragon", "a " * 900])[0], expected, atol=1e-5)
    assert len(SHORT_NAMES) == 12

    weights = load_file(shutil.copytree(reader, tmp_path / "cut") / "model.safetensors")
    save_file({k: v for k, v in weights.items() if "query" not in k}, tmp_path / "cut" / "model.safetensors")
    with pytest.raises(interp.InterpError, match=r"lack .*query"):
        load_text_model(tmp_path / "cut").embed(["a"])


def test_validation_finds_a_planted_emotion_and_no_identity(manifest, listener, tmp_path):
    table = table_of(manifest).assign(speaker=np.arange(112) % 5)
    found = validate_style(table, listener, depth=7, reduction="pca", out=tmp_path).set_index("target")
    emotion, identity = found.loc["emotion"], found.loc["identity"]
    assert emotion["f1"] > 0.8 > 0.2 > emotion["f1_floor"]
    assert emotion["eta2"] > 3 * emotion["eta2_null"] and emotion["ari"] > 0.6
    assert identity["eta2"] < 3 * identity["eta2_null"] and abs(identity["ari"]) < 0.1
    assert "2 held-out speakers" in (tmp_path / "report.html").read_text(encoding="utf-8")
    with pytest.raises(interp.InterpError, match="both sides"):
        validate_style(table.assign(split=["train", "test"] * 56), listener, reduction="pca")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.drop(columns="text"), {}, "style-prepare"),
        (lambda t: t[:20], {}, "No speaker has 30"),
        (lambda t: t.assign(session=["a", "b", None, "c"] * 28), {}, "28 of 112 clips have no session"),
        (lambda t: t.assign(path=t["path"] + "x"), {}, "missing"),
        (lambda t: t, {"depth": 8}, "no depth 8"),
        (lambda t: t, {"clusters": 80}, "80 clusters"),
        (lambda t: t, {"select": "train"}, "validation or test"),
        (lambda t: t, {"text_model": "glove"}, "no text model 'glove'"),
    ],
)
def test_mistakes_get_a_message_before_any_model_loads(
    manifest, listener, monkeypatch, change, options, message
):
    forbid(monkeypatch, (Pooled, "fill"))
    with pytest.raises(interp.InterpError, match=message):
        interp.study_style(change(table_of(manifest)), listener, **options)
