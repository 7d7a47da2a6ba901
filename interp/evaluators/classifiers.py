"""Published emotion models as judges. Each is rebuilt from its weights, so no downloaded code runs."""

import json
import pickle
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from interp.emotions import canonical
from interp.errors import InterpError
from interp.evaluators.judge import Judge, Listener
from interp.files import digest
from interp.hub import Checkpoint, fetch
from interp.models.devices import pick_device
from interp.speech.audio import RATE, resample, speech_spans

LONGEST = 15  # seconds; these models were trained on single utterances
ATTRIBUTES = ("arousal", "dominance", "valence")
_DESCRIPTION = ("config.json", "preprocessor_config.json", "label_encoder.txt")
_DAMAGED = (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, OSError, ValueError)


@dataclass(frozen=True)
class Network:
    """`run` maps a 16 kHz waveform to one value a label: a logit, or an attribute from 0 to 1."""

    labels: tuple[str, ...]
    run: Callable[[Tensor], Tensor]
    revision: str


class _Networks(Listener):
    """Hears one window at a time, as padding would change these models' outputs."""

    def __init__(self, networks: Sequence[Network], device: torch.device) -> None:
        self.networks, self.device = networks, device
        self.labels = [label for network in networks for label in network.labels]
        super().__init__(len(self.labels))

    def windows(self, audio: np.ndarray) -> list[np.ndarray]:
        if not len(speech_spans(audio, RATE)):
            return []
        return np.array_split(audio, int(np.ceil(len(audio) / (LONGEST * RATE))))

    @torch.inference_mode()
    def embed(self, windows: Sequence[np.ndarray]) -> np.ndarray:
        waves = [torch.as_tensor(window, device=self.device) for window in windows]
        rows = [torch.cat([network.run(wave) for network in self.networks]) for wave in waves]
        return torch.stack(rows).cpu().numpy()


class ClassifierJudge(Judge):
    """Intensity is arousal and valence is scaled to -1..1, where the model has those attributes."""

    def __init__(self, name: str, repositories: Sequence[str], device: str | None) -> None:
        chosen = pick_device(device)
        networks = [_load(repository, chosen) for repository in repositories]
        listener = _Networks(networks, chosen)
        super().__init__(listener)
        self.name, self.labels = name, listener.labels
        self.identity = digest([network.revision for network in networks])
        self.emotions = _emotions(self.labels)

    def read(self, features: np.ndarray, voice: np.ndarray | None) -> dict[str, float]:
        is_emotion = [label not in ATTRIBUTES for label in self.labels]
        values = features.astype(float)
        values[is_emotion] = torch.from_numpy(values[is_emotion]).softmax(0).numpy()
        found = {label: values[[other == label for other in self.labels]].sum() for label in self.labels}
        if "arousal" in found:
            found["intensity"] = found["arousal"]
        if "valence" in found:
            found["valence"] = 2 * found["valence"] - 1
        return found


def emotions_of(repository: str) -> tuple[str, ...]:
    return _emotions(_labels(fetch(repository, _DESCRIPTION)))


def _emotions(labels: Sequence[str]) -> tuple[str, ...]:
    return tuple(label for label in dict.fromkeys(labels) if label not in ATTRIBUTES)


def _config(checkpoint: Checkpoint) -> dict[str, Any]:
    try:
        return json.loads((checkpoint.folder / "config.json").read_bytes())
    except (FileNotFoundError, ValueError):
        raise InterpError(
            f"{checkpoint.name} has no readable config.json; give an audio classifier or a judge file."
        ) from None


def _labels(checkpoint: Checkpoint) -> tuple[str, ...]:
    if (listing := checkpoint.folder / "label_encoder.txt").exists():
        lines = listing.read_text(encoding="utf-8").partition("====")[0]
        names = {number: name for name, number in re.findall(r"'(.+)' => (\d+)", lines)}
    else:
        names = _config(checkpoint).get("id2label", {})
    if not names or all(re.fullmatch(r"LABEL_\d+", name) for name in names.values()):
        raise InterpError(f"{checkpoint.name} names no classes; give an audio classifier that has id2label.")
    return tuple(canonical(names[number]) for number in sorted(names, key=int))


def _load(repository: str, device: torch.device) -> Network:
    described = fetch(repository, _DESCRIPTION)
    labels = _labels(described)
    if (described.folder / "label_encoder.txt").exists():
        checkpoint = fetch(repository, (*_DESCRIPTION, "wav2vec2.ckpt", "model.ckpt"))
        return Network(labels, _speechbrain(checkpoint, len(labels), device), checkpoint.revision)
    checkpoint = fetch(repository, ("*.json", "model*.safetensors"))
    if not any(checkpoint.folder.glob("model*.safetensors")):
        checkpoint = fetch(repository, ("*.json", "pytorch_model*.bin"))
    build = _odyssey if _config(checkpoint).get("model_type") == "ser" else _stock
    return Network(labels, build(checkpoint, len(labels), device), checkpoint.revision)


def read_weights(path: Path) -> dict[str, Tensor]:
    """Tensors from a safetensors or torch file. One that holds anything else, such as code, is refused."""
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        return torch.load(path, map_location="cpu", weights_only=True)
    except _DAMAGED:
        raise InterpError(f"{path} is missing, damaged or more than plain weights; fetch it again.") from None


def fill(model: nn.Module, weights: dict[str, Tensor], name: str) -> None:
    """Load every weight of `model`, or refuse."""
    try:
        _refuse_random(name, model.load_state_dict(weights, strict=False).missing_keys)
    except RuntimeError:
        raise InterpError(
            f"{name} has weights of other shapes than its kind of model; choose another."
        ) from None
    model.eval()


def _refuse_random(name: str, missing: Sequence[str]) -> None:
    # The mask embedding is used in training alone, and many checkpoints leave it out.
    if missing := sorted(key for key in missing if not key.endswith("masked_spec_embed")):
        raise InterpError(
            f"{name} has no weights for {', '.join(missing[:3])}, so its scores would be random; "
            "choose another model, or fit a judge with `interp judge fit`."
        )


def _stock(checkpoint: Checkpoint, classes: int, device: torch.device) -> Callable[[Tensor], Tensor]:
    try:
        extractor = transformers.AutoFeatureExtractor.from_pretrained(
            checkpoint.folder, trust_remote_code=False
        )
        model, report = transformers.AutoModelForAudioClassification.from_pretrained(
            checkpoint.folder, trust_remote_code=False, output_loading_info=True, dtype=torch.float32
        )
    except _DAMAGED as error:
        raise InterpError(
            f"{checkpoint.name} can't be loaded as an audio classifier of transformers' own "
            f"({str(error).splitlines()[0][:120]}); choose another judge."
        ) from error
    _refuse_random(checkpoint.name, report["missing_keys"])
    model.to(device).eval()

    def run(wave: Tensor) -> Tensor:
        audio = resample(wave.cpu().numpy(), RATE, extractor.sampling_rate)
        inputs = extractor(audio, sampling_rate=extractor.sampling_rate, return_tensors="pt")
        return model(**inputs.to(device)).logits[0]

    return run


def _odyssey(checkpoint: Checkpoint, classes: int, device: torch.device) -> Callable[[Tensor], Tensor]:
    """WavLM, attentive mean and deviation over time, and a small MLP."""
    config = _config(checkpoint)
    encoder_config = transformers.WavLMConfig(**_config(fetch(config["ssl_type"], ("config.json",))))
    width = encoder_config.hidden_size
    encoder = transformers.WavLMModel(encoder_config)
    attention = nn.ParameterDict({"attention": torch.zeros(width, 1)})
    attention.add_module("sap_linear", score := nn.Linear(width, width))
    inputs = [2 * width] + [width] * (config["classifier_hidden_layers"] - 1)
    hidden = nn.Sequential(
        *(nn.Sequential(nn.Linear(n, width), nn.LayerNorm(width), nn.ReLU()) for n in inputs)
    )
    out = nn.Sequential(nn.Linear(width, classes))
    head = nn.ModuleDict({"fc": hidden, "out": out})
    model = nn.ModuleDict({"ssl_model": encoder, "pool_model": attention, "ser_model": head})
    fill(model, read_weights(checkpoint.folder / "model.safetensors"), checkpoint.name)
    model.to(device)

    def run(wave: Tensor) -> Tensor:
        states = encoder(((wave - config["mean"]) / (config["std"] + 1e-6))[None]).last_hidden_state[0]
        shares = (score(states).tanh() @ attention["attention"]).softmax(0)
        mean = (shares * states).sum(0)
        deviation = ((shares * states**2).sum(0) - mean**2).clamp(min=1e-5).sqrt()
        return out(hidden(torch.cat([mean, deviation])))

    return run


def wav2vec2_base() -> Any:
    """The config that speechbrain's files leave out. The library's defaults are the base model."""
    return transformers.Wav2Vec2Config()


def _speechbrain(checkpoint: Checkpoint, classes: int, device: torch.device) -> Callable[[Tensor], Tensor]:
    """wav2vec2-base, standardised over time and features together, averaged, and one linear map."""
    weights = read_weights(checkpoint.folder / "wav2vec2.ckpt")
    with torch.device("meta"):
        encoder = transformers.Wav2Vec2Model(wav2vec2_base())
    encoder.to_empty(device=device)
    fill(encoder, {key.removeprefix("model."): value for key, value in weights.items()}, checkpoint.name)
    head = nn.Linear(encoder.config.hidden_size, classes, bias=False, device=device)
    weights = read_weights(checkpoint.folder / "model.ckpt")
    fill(head, {key.removeprefix("0.w."): value for key, value in weights.items()}, checkpoint.name)

    def run(wave: Tensor) -> Tensor:
        states = encoder(F.layer_norm(wave, wave.shape)[None]).last_hidden_state[0]
        return head(F.layer_norm(states, states.shape).mean(0))

    return run
