"""Speaker similarity by ECAPA-TDNN: whether steering changed who is speaking. Needs the speechbrain extra."""

from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec

import numpy as np
import torch

from interp.errors import InterpError
from interp.evaluators.classifiers import fill, read_weights
from interp.evaluators.judge import Listener
from interp.hub import fetch
from interp.models.devices import pick_device
from interp.speech.audio import RATE, speech_spans
from interp.speech.clip import Clip

MODEL = "speechbrain/spkrec-ecapa-voxceleb"
LONGEST = 30  # seconds


class Ecapa(Listener):
    """Built from speechbrain's classes and the weights alone: the repository's YAML file could run code."""

    def __init__(self, name: str, device: torch.device) -> None:
        try:
            from speechbrain.lobes.features import Fbank
            from speechbrain.lobes.models.ECAPA_TDNN import ECAPA_TDNN
        except (ImportError, OSError) as error:
            raise InterpError(
                f"Speaker similarity needs speechbrain and a torchaudio that matches torch ({error}); "
                'install them with `pip install ".[speechbrain]"`.'
            ) from error
        checkpoint = fetch(name, ("embedding_model.ckpt",))
        weights = read_weights(checkpoint.folder / "embedding_model.ckpt")
        super().__init__(width=192)
        self.name, self.identity, self.device = name, checkpoint.revision, device
        self.filterbank = Fbank(n_mels=80).to(device)
        self.model = ECAPA_TDNN(80, lin_neurons=self.width, channels=[1024, 1024, 1024, 1024, 3072])
        fill(self.model, weights, name)
        self.model.to(device)

    def windows(self, audio: np.ndarray) -> list[np.ndarray]:
        spans = (speech_spans(audio, RATE) * RATE).astype(int)
        if not len(spans) or spans[-1, 1] - spans[0, 0] < RATE // 4:
            return []
        speech = audio[spans[0, 0] : spans[-1, 1]]
        return np.array_split(speech, int(np.ceil(len(speech) / (LONGEST * RATE))))

    @torch.inference_mode()
    def embed(self, windows: Sequence[np.ndarray]) -> np.ndarray:
        banks = [self.filterbank(torch.as_tensor(window, device=self.device)[None]) for window in windows]
        vectors = torch.cat([self.model(bank - bank.mean(1, keepdim=True))[0] for bank in banks])
        return torch.nn.functional.normalize(vectors).cpu().numpy()

    def similarity(self, clips: Sequence[Clip], reference: Sequence[Clip]) -> np.ndarray:
        """Each clip's cosine with the mean of its speaker's other reference clips, or NaN."""
        found = np.full(len(clips), np.nan)
        for n, (own, voice) in enumerate(
            zip(self.features(clips), self.voices(clips, reference), strict=True)
        ):
            if voice is not None:
                found[n] = own @ voice / (np.linalg.norm(own) * np.linalg.norm(voice))
        return found


def available() -> bool:
    """Whether the speechbrain extra is installed."""
    return find_spec("speechbrain") is not None


@lru_cache(maxsize=1)
def load_similarity(name: str | None = None, device: str | None = None) -> Ecapa:
    """ECAPA from the hub or a folder. It has `.name`, `.identity` and `.similarity(clips, reference)`."""
    return Ecapa(name or MODEL, pick_device(device))
