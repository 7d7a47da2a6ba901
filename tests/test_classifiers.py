"""Published judges, as random weights in their real file layouts."""

import json
import os
import sys
import types

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import interp
from interp import Clip, InterpError
from interp.evaluators.classifiers import ClassifierJudge
from interp.evaluators.judges import judge_emotions, load_judge
from interp.evaluators.similarity import available, load_similarity

TINY = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 16,
    "conv_dim": [8] * 7,
    "num_conv_pos_embeddings": 4,
    "num_conv_pos_embedding_groups": 2,
}


def pulses(level, samples):
    """Noise in syllables, since steady noise gets no score."""
    envelope = level * (0.6 + 0.4 * np.cos(2 * np.pi * np.arange(samples) / 4000))
    return Clip(np.random.default_rng(samples).normal(0, envelope).astype(np.float32), 16_000)


SHORT, LONG = pulses(0.01, 8000), pulses(1, 20_000)


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        yield


@pytest.fixture
def speechbrain(monkeypatch):
    if not available():
        pytest.skip("needs the speechbrain extra")
    try:
        import torchaudio  # noqa: F401
    except (ImportError, OSError):  # it has no build for a CPU-only torch, and these classes never call it
        monkeypatch.setitem(sys.modules, "torchaudio", types.ModuleType("torchaudio"))


@pytest.fixture
def stock(tmp_path):
    labels = dict(enumerate(["Anger", "neu", "joy", "surprised"]))
    config = transformers.Wav2Vec2Config(**TINY, id2label=labels, initializer_range=1.0)
    transformers.Wav2Vec2ForSequenceClassification(config).save_pretrained(tmp_path)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(tmp_path)
    return tmp_path


def test_a_transformers_classifier_equals_its_pipeline_whatever_its_batch_mates(stock):
    judge = load_judge(stock, "cpu")
    assert judge.emotions == judge_emotions(stock) == ("angry", "neutral", "happy", "surprise")
    row = judge.score([SHORT, LONG], [LONG]).iloc[0]
    pipeline = transformers.pipeline("audio-classification", str(stock), device="cpu")
    expected = {found["label"]: found["score"] for found in pipeline(SHORT.audio)}
    assert [row["angry"], row["happy"]] == pytest.approx([expected["Anger"], expected["joy"]], rel=1e-3)
    assert (row["intensity"], row["head"]) == (pytest.approx(1 - expected["neu"], abs=1e-5), "plain")


def test_several_judges_give_a_row_each(stock):
    table = interp.score([SHORT, LONG], judge=["bundled", stock], device="cpu")
    assert table["judge"].tolist() == ["bundled", str(stock)] * 2
    assert table["surprise"].isna().tolist() == [True, False] * 2


def test_a_head_that_would_load_at_random_is_refused(stock):
    weights = load_file(stock / "model.safetensors")
    renamed = {key.replace("classifier.", "classifier.output."): value for key, value in weights.items()}
    save_file(renamed, stock / "model.safetensors")
    with pytest.raises(InterpError, match=r"no weights for classifier\.bias.*random"):
        load_judge(stock, "cpu")


def test_code_in_a_checkpoint_is_not_run(stock):
    config = json.loads((stock / "config.json").read_text())
    own = {"AutoConfig": "own.Config", "AutoModelForAudioClassification": "own.Model"}
    (stock / "config.json").write_text(json.dumps(config | {"model_type": "own", "auto_map": own}))
    (stock / "own.py").write_text(f"open({str(stock / 'ran')!r}, 'w')")
    with pytest.raises(InterpError, match="can't be loaded"):
        load_judge(stock, "cpu")

    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(stock / "ran"),)

    (stock / "label_encoder.txt").write_text("'neu' => 0\n'ang' => 1\n")
    torch.save(Payload(), stock / "wav2vec2.ckpt")
    with pytest.raises(InterpError, match="more than plain weights"):
        load_judge(stock, "cpu")
    assert not (stock / "ran").exists()


def write_odyssey(folder, labels):
    """Write the checkpoint, and return its outputs for SHORT, worked out in numpy."""
    encoder = transformers.WavLMModel(transformers.WavLMConfig(**TINY)).eval()
    encoder.config.save_pretrained(folder / "wavlm")
    shapes = {
        "pool_model.attention": (16, 1),
        "pool_model.sap_linear.weight": (16, 16),
        "pool_model.sap_linear.bias": (16,),
        "ser_model.fc.0.0.weight": (16, 32),
        "ser_model.fc.0.0.bias": (16,),
        "ser_model.fc.0.1.weight": (16,),
        "ser_model.fc.0.1.bias": (16,),
        "ser_model.out.0.weight": (len(labels), 16),
        "ser_model.out.0.bias": (len(labels),),
    }
    head = {name: torch.randn(shape) / 2 for name, shape in shapes.items()}
    save_file(
        head | {f"ssl_model.{k}": v for k, v in encoder.state_dict().items()}, folder / "model.safetensors"
    )
    config = {"model_type": "ser", "ssl_type": str(folder / "wavlm"), "classifier_hidden_layers": 1}
    config |= {"mean": 0.003, "std": 0.08, "id2label": dict(enumerate(labels))}
    (folder / "config.json").write_text(json.dumps(config))

    attention, w, b, w1, b1, gain, shift, w2, b2 = (tensor.numpy() for tensor in head.values())
    x = encoder(torch.tensor((SHORT.audio - 0.003) / 0.080001)[None]).last_hidden_state[0].numpy()
    shares = np.exp(np.tanh(x @ w.T + b) @ attention)[:, 0]
    mean = np.average(x, 0, shares)
    hidden = w1 @ np.r_[mean, np.sqrt(np.average((x - mean) ** 2, 0, shares))] + b1
    return w2 @ np.maximum((hidden - hidden.mean()) / hidden.std() * gain + shift, 0) + b2


def test_the_odyssey_pair_gives_emotions_and_attributes(tmp_path):
    logits = write_odyssey(tmp_path / "classes", ["Angry", "Sad", "Contempt", "Neutral"])
    arousal, _, valence = write_odyssey(tmp_path / "attributes", ["arousal", "dominance", "valence"])
    judge = ClassifierJudge("odyssey", [str(tmp_path / "classes"), str(tmp_path / "attributes")], "cpu")
    assert judge.outputs == ("angry", "sad", "contempt", "neutral", "intensity", "valence")
    expected = [*np.exp(logits) / np.exp(logits).sum(), arousal, 2 * valence - 1]
    assert judge.score([SHORT, LONG]).loc[0, list(judge.outputs)].tolist() == pytest.approx(
        expected, abs=1e-3
    )


@pytest.fixture
def iemocap(tmp_path, monkeypatch):
    """The layout has no config, so the base model's shape is shrunk in the loader too."""
    config = transformers.Wav2Vec2Config(**TINY)
    monkeypatch.setattr("interp.evaluators.classifiers.wav2vec2_base", lambda: config)
    encoder, head = transformers.Wav2Vec2Model(config).eval(), torch.randn(4, 16)
    old_names = {
        "parametrizations.weight.original0": "weight_g",
        "parametrizations.weight.original1": "weight_v",
    }
    weights = {f"model.{key}": value for key, value in encoder.state_dict().items()}
    for new, old in old_names.items():
        weights = {key.replace(new, old): value for key, value in weights.items()}
    torch.save(weights, tmp_path / "wav2vec2.ckpt")
    torch.save({"0.w.weight": head}, tmp_path / "model.ckpt")
    listing = "'neu' => 0\n'ang' => 1\n'hap' => 2\n'sad' => 3\n================\n'starting_index' => 0\n"
    (tmp_path / "label_encoder.txt").write_text(listing)
    return encoder, head, load_judge(tmp_path, "cpu")


def test_the_iemocap_model_standardises_each_clip_as_a_whole(iemocap):
    encoder, head, judge = iemocap
    assert judge.emotions == judge_emotions("speechbrain")
    states = encoder(
        torch.tensor((LONG.audio - LONG.audio.mean()) / LONG.audio.std())[None]
    ).last_hidden_state[0]
    expected = (head @ ((states - states.mean()) / states.std(correction=0)).mean(0)).softmax(0)
    assert judge.score([SHORT, LONG]).iloc[1, :4].tolist() == pytest.approx(expected.tolist(), abs=1e-4)


def test_the_iemocap_model_equals_speechbrains_classes(iemocap, speechbrain, tmp_path):
    from speechbrain.integrations.huggingface.wav2vec2 import Wav2Vec2
    from speechbrain.nnet.linear import Linear
    from speechbrain.nnet.pooling import StatisticsPooling

    encoder, _, judge = iemocap
    encoder.save_pretrained(tmp_path / "base")
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(tmp_path / "base")
    theirs = Wav2Vec2(str(tmp_path / "base"), str(tmp_path / "saved"), output_norm=True, freeze=True)
    theirs.load_state_dict(torch.load(tmp_path / "wav2vec2.ckpt"))
    head = torch.nn.ModuleList([Linear(4, input_size=16, bias=False)])
    head.load_state_dict(torch.load(tmp_path / "model.ckpt"))
    expected = head[0](StatisticsPooling(return_std=False)(theirs(torch.tensor(LONG.audio)[None]))).flatten()
    assert judge.score([LONG]).iloc[0, :4].tolist() == pytest.approx(expected.softmax(0).tolist(), abs=1e-3)


def test_similarity_equals_the_cosine_of_speechbrains_embeddings(speechbrain, tmp_path):
    from speechbrain.lobes.features import Fbank
    from speechbrain.lobes.models.ECAPA_TDNN import ECAPA_TDNN
    from speechbrain.processing.features import InputNormalization

    model = ECAPA_TDNN(80, channels=[1024, 1024, 1024, 1024, 3072]).eval()
    torch.save(model.state_dict(), tmp_path / "embedding_model.ckpt")
    normalise, whole = InputNormalization(norm_type="sentence", std_norm=False), torch.ones(1)
    a, b = (model(normalise(Fbank(n_mels=80)(torch.tensor(c.audio)[None]), whole))[0] for c in (SHORT, LONG))
    found = load_similarity(str(tmp_path), "cpu").similarity([SHORT, Clip(LONG.audio * 0, 16_000)], [LONG])
    assert 1 - found[0] == pytest.approx(1 - torch.cosine_similarity(a, b).item(), rel=0.01)
    assert np.isnan(found[1])


@pytest.mark.skipif(available(), reason="the speechbrain extra is installed")
def test_similarity_without_the_extra_says_what_to_install():
    with pytest.raises(InterpError, match=r"\[speechbrain\]"):
        interp.score([SHORT], reference=[LONG], similarity=True)
