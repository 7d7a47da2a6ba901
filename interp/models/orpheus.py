"""Orpheus-3B: a Llama that writes SNAC codes, seven tokens to a frame."""

import math
import re
import warnings
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from tokenizers import Tokenizer

from interp.errors import InterpError
from interp.files import digest
from interp.hub import Checkpoint, fetch
from interp.models import snac
from interp.models.layout import Layout, Prompt
from interp.models.shards import load_causal_lm
from interp.models.speaker import Speaker, plain_tokenizer
from interp.speech.audio import resample
from interp.speech.clip import Clip
from interp.speech.text import TAG

REPOSITORY = "canopylabs/orpheus-3b-0.1-ft"
CODEC = "hubertsiuzdak/snac_24khz"
VOCABULARY = range(156_938, 156_941)
BEGIN, END_OF_TEXT = 128_000, 128_009
START_OF_SPEECH, END_OF_SPEECH, START_OF_HUMAN, END_OF_HUMAN, START_OF_AI = range(128_257, 128_262)

_VOICES = ("tara", "leah", "jess", "leo", "dan", "mia", "zac", "zoe")
_RELIABLE_CHARACTERS = 600


class Orpheus(Speaker):
    layout = Layout(first=128_266, bands=(4096,) * 7, stop=END_OF_SPEECH)
    rate = snac.RATE
    frames_per_second = snac.RATE / snac.FRAME
    tags = ("laugh", "chuckle", "sigh", "cough", "sniffle", "groan", "yawn", "gasp")

    def __init__(self, name: str, config: dict[str, Any], device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(name, config["num_hidden_layers"], config["hidden_size"], device, dtype)
        self.voices = tuple(config.get("voices", _VOICES))

    @property
    def folder(self) -> Path:
        return self._files[0].folder

    @cached_property
    def lm(self) -> Any:
        try:
            return load_causal_lm(self.folder, self.device, self.dtype)
        except (ValueError, SafetensorError) as error:
            raise self._damaged(str(error)) from error

    @cached_property
    def revision(self) -> str:
        return "+".join(checkpoint.revision for checkpoint in self._files)

    @cached_property
    def fingerprint(self) -> str:
        """From the first values of each attention matrix, in bfloat16, read without loading the model."""
        samples = {}
        for path in self.folder.glob("model*.safetensors"):
            try:
                with safe_open(path, "pt") as file:
                    for key in filter(re.compile(r"self_attn\.._proj\.weight").search, file.keys()):
                        samples[key] = file.get_slice(key)[0, :64].bfloat16().tolist()
            except SafetensorError as error:
                raise self._damaged(str(error)) from error
        return digest(samples)

    def prompt(self, text: str, voice: str | None = None) -> Prompt:
        words = self._tokenizer.encode(f"{self.check_voice(voice)}: {text}").ids
        ids = (START_OF_HUMAN, BEGIN, *words, END_OF_TEXT, END_OF_HUMAN, START_OF_AI, START_OF_SPEECH)
        return Prompt(ids, tuple(range(len(ids))))

    def expected_frames(self, text: str) -> int:
        """1.5 s of quiet, 14 bytes of text a second, and more for each digit and tag."""
        if not any(character.isalnum() for character in text):
            raise InterpError(f"{text!r} has nothing to say; give some words.")
        extra = 0.4 * sum(character.isdigit() for character in text) + len(TAG.findall(text))
        return math.ceil((1.5 + len(text.encode()) / 14 + extra) * self.frames_per_second)

    def check_texts(self, texts: Sequence[str]) -> None:
        super().check_texts(texts)
        if any(len(text) > _RELIABLE_CHARACTERS for text in texts):
            warnings.warn(
                f"Orpheus may skip words past {_RELIABLE_CHARACTERS} characters of text.", stacklevel=3
            )

    def encode(self, clip: Clip) -> tuple[tuple[int, ...], np.ndarray]:
        """As in Orpheus's training, a frame is dropped when its first code repeats the last frame's."""
        codes = self._codec.encode(resample(clip.audio, clip.rate, self.rate))
        kept = np.flatnonzero(np.diff(codes[:, 0], prepend=-1))
        edges = self._edges(codes).clip(max=clip.seconds)
        return self.layout.tokens(codes[kept]), np.stack([edges[kept], edges[kept + 1]], axis=1)

    def _render(self, codes: np.ndarray, seed: int) -> np.ndarray:
        return self._codec.decode(codes, seed)

    def _edges(self, codes: np.ndarray) -> np.ndarray:
        return np.arange(len(codes) + 1) / self.frames_per_second

    @cached_property
    def _files(self) -> tuple[Checkpoint, Checkpoint]:
        """The model and its codec. A model folder may hold the codec in `snac/`."""
        beside = Path(self.name).expanduser() / "snac"
        try:
            codec = fetch(beside if beside.is_dir() else CODEC, snac.FILES)
        except InterpError as error:
            raise InterpError(
                f"{error} SNAC's go in a folder named snac inside the model's folder."
            ) from error
        return fetch(self.name), codec

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return plain_tokenizer(self.folder)

    @cached_property
    def _codec(self) -> snac.Snac:
        return snac.Snac(self._files[1], self.device)

    def _damaged(self, cause: str) -> InterpError:
        return InterpError(f"The weights of {self.name} are incomplete ({cause}); download them again.")
