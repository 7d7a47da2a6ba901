"""Tiny encoders with random weights in the real checkpoints' architectures, and sounds to play them."""

import json

import numpy as np
import pandas as pd
import torch
import transformers

from interp import Clip

_BASE = {"feat_extract_norm": "group", "do_stable_layer_norm": False}
_LARGE = {"feat_extract_norm": "layer", "do_stable_layer_norm": True}
FAMILIES = {
    "hubert-base": ("HubertModel", _BASE),
    "hubert-large": ("HubertForCTC", _LARGE | {"conv_bias": True}),
    "wavlm-base": ("WavLMModel", _BASE),
    "wavlm-large": ("WavLMModel", _LARGE),
    "wav2vec2-base": ("Wav2Vec2ForCTC", _BASE | {"conv_bias": True}),
    "xlsr": ("Wav2Vec2ForPreTraining", _LARGE | {"conv_bias": True}),
}
_WAVE = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2, "num_hidden_layers": 3}
_WHISPER = {
    "d_model": 32,
    "encoder_layers": 3,
    "decoder_layers": 1,
    "encoder_ffn_dim": 64,
    "decoder_ffn_dim": 8,
}


def write_encoder(folder, family):
    """Save a checkpoint, and return the stock encoder that is in it."""
    torch.manual_seed(0)
    if family == "whisper":
        config = transformers.WhisperConfig(**_WHISPER, encoder_attention_heads=2, decoder_attention_heads=2)
        model = transformers.WhisperForConditionalGeneration(config)
    else:
        kind = getattr(transformers, FAMILIES[family][0])
        model = kind(kind.config_class(**_WAVE, conv_dim=[16] * 7, **FAMILIES[family][1]))
    with torch.no_grad():  # fresh biases and norms are all zeros and ones, which would hide a misplaced one
        for weight in model.parameters():
            weight += 0.1 * torch.randn_like(weight) * (weight.ndim == 1)
    model.eval().save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"do_normalize": family != "hubert-base"}))
    return model.base_model.encoder if family == "whisper" else model.base_model


def hum(seconds, hz=150.0, gain=0.1, rate=16_000, seed=0):
    """A voiced sound whose pitch and loudness wander."""
    rng, t = np.random.default_rng(seed), np.arange(round(seconds * rate)) / rate
    phase = 2 * np.pi * np.cumsum(hz * (1 + 0.1 * np.sin(5 * t + rng.uniform(0, 7)))) / rate
    level = gain * np.exp(0.7 * np.sin(rng.uniform(8, 20) * t + rng.uniform(0, 7)))
    audio = level * (np.sin(phase) + 0.5 * np.sin(2 * phase) + 0.05 * rng.normal(size=len(t)))
    return Clip(audio.astype(np.float32), rate)


def write_corpus(folder, count=24):
    """A manifest whose `intensity` is audible, as pitch, and whose `luck` is uncorrelated with it."""
    rng, rows = np.random.default_rng(0), []
    for n in range(count):
        intensity = rng.random()
        hum(rng.uniform(0.4, 0.7), 120 + 300 * intensity, seed=n).save(folder / f"{n}.wav")
        emotion = "angry" if intensity > 0.5 else "sad"
        rows.append((f"{n}.wav", f"s{n % 6}", intensity, rng.random(), emotion, "abc"[n // 8 % 3], n or None))
    columns = ["path", "speaker", "intensity", "luck", "emotion", "room", "patchy"]
    table = pd.DataFrame(rows, columns=columns)
    table["luck"] -= np.polyval(np.polyfit(table["intensity"], table["luck"], 1), table["intensity"])
    table.to_csv(folder / "clips.csv", index=False)
    return folder / "clips.csv"
