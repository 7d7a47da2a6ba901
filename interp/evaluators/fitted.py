"""The judges that `fit_judge` makes, the bundled one among them: small heads on Whisper's encoder."""

from collections.abc import Sequence

import numpy as np

from interp.errors import InterpError
from interp.evaluators.judge import Judge, Listener
from interp.evaluators.judge_file import JudgeFile
from interp.evaluators.whisper_encoder import WhisperEncoder, fast_int8
from interp.evaluators.windows import levelled, speech_windows
from interp.hub import fetch
from interp.models.devices import pick_device


class WhisperListener(Listener):
    def __init__(self, encoder: str, layers: Sequence[int] | None, device: str | None) -> None:
        chosen = pick_device(device)
        self.checkpoint = fetch(encoder, ("config.json", "model.safetensors"))
        self.encoder = WhisperEncoder(self.checkpoint, layers, chosen, fast_int8(chosen))
        super().__init__(len(self.encoder.layers) * 2 * self.encoder.width)

    def windows(self, audio: np.ndarray) -> list[np.ndarray]:
        return speech_windows(audio)

    def prepare(self, window: np.ndarray) -> np.ndarray:
        return levelled(window)

    def embed(self, windows: Sequence[np.ndarray]) -> np.ndarray:
        return self.encoder.pooled(windows).reshape(len(windows), self.width)


class FittedJudge(Judge):
    def __init__(self, name: str, identity: str, stored: JudgeFile, device: str | None) -> None:
        super().__init__(listener := WhisperListener(stored.encoder, stored.layers, device))
        if listener.checkpoint.revision != stored.encoder_revision:
            identity += f"+{listener.checkpoint.revision}"
        if len(stored.heads["plain"].project) != self.listener.width + 1:
            raise InterpError(
                f"{name} was fitted on another model than {stored.encoder} now holds; fit it again."
            )
        self.name, self.identity, self.stored = name, identity, stored
        self.emotions, self.relative = stored.emotions, "reference" in stored.heads

    def read(self, features: np.ndarray, voice: np.ndarray | None) -> dict[str, float]:
        return self.stored.read(features, voice)
