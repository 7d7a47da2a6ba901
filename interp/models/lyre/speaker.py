"""Lyre's prompt and codec."""

import textwrap
import warnings
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer

from interp.errors import InterpError
from interp.files import digest, file_digest
from interp.hub import Checkpoint, fetch
from interp.models.decode import Generation
from interp.models.layout import Prompt
from interp.models.lyre import weights
from interp.models.lyre.kokoro import RATE, UNIT, Kokoro
from interp.models.lyre.tokens import BACKBONE, LAYOUT, SYMBOLS, Melody, build_prompt, spell
from interp.models.sampling import Sampling
from interp.models.speaker import Speaker, plain_tokenizer
from interp.speech.clip import Clip
from interp.speech.text import MARKS, TAG, split_sentences, spoken_words

_LONGEST_SENTENCE = 300  # characters; a sentence's emotion reaches no further along its script
_QUIET = -4.0


class Lyre(Speaker):
    layout = LAYOUT
    rate = RATE
    frames_per_second = 15.0
    slack = 1.1  # its script gives the exact number
    voices = ("heart",)
    sampling = Sampling(repetition_penalty=1.0)  # its few tokens must repeat

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__("lyre", 30, 576, device, dtype)

    @cached_property
    def lm(self) -> Any:
        lm = weights.assemble(self._backbone.folder)
        for weight in lm.parameters():  # not the buffers: the rotary frequencies must stay float32
            weight.data = weight.data.to(self.dtype)
        return lm.to(self.device)

    @cached_property
    def revision(self) -> str:
        return digest([self.fingerprint, self._backbone.revision, self._codec.checkpoint.revision])

    @cached_property
    def fingerprint(self) -> str:
        return file_digest(weights.FILE)

    def prompt(self, text: str, voice: str | None = None) -> Prompt:
        self.check_voice(voice)
        return build_prompt(
            [(self._tokenizer.encode(words).ids, symbols) for words, symbols in _script(text)]
        )

    def expected_frames(self, text: str) -> int:
        return sum(len(symbols) for _, symbols in _script(text))

    def check_texts(self, texts: Sequence[str]) -> None:
        super().check_texts(texts)
        if foreign := sorted(c for c in set("".join(texts)) if c.isalpha() and not spoken_words(c)):
            warnings.warn(f"Lyre speaks English, and skips letters such as {foreign[0]}.", stacklevel=3)

    def speech_frames(self, generation: Generation) -> np.ndarray:
        """Lyre's frames say so themselves, with no need to make the sound."""
        melody = Melody.from_codes(LAYOUT.frames(generation.tokens).codes)
        return (melody.energy > _QUIET) & ~np.isin(melody.symbols, [SYMBOLS.index(mark) for mark in MARKS])

    def encode(self, clip: Clip) -> tuple[tuple[int, ...], np.ndarray]:
        from interp.models.lyre.recording import transcribe

        melody, times = transcribe(
            clip, [symbol for _, symbols in _script(clip.text or "") for symbol in symbols]
        )
        return LAYOUT.tokens(melody.codes()), times

    def _render(self, codes: np.ndarray, seed: int) -> np.ndarray:
        return self._codec.render(Melody.from_codes(codes))

    def _edges(self, codes: np.ndarray) -> np.ndarray:
        return self._codec.edges(Melody.from_codes(codes)) * UNIT

    @cached_property
    def _backbone(self) -> Checkpoint:
        return fetch(BACKBONE, ["config.json", "tokenizer.json", "model.safetensors"])

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return plain_tokenizer(self._backbone.folder)

    @cached_property
    def _codec(self) -> Kokoro:
        return Kokoro(self.device)


@lru_cache(maxsize=4096)
def _script(text: str) -> list[tuple[str, list[int]]]:
    """Each sentence that has words, with its symbols."""
    sentences = split_sentences(" ".join(TAG.sub(" ", text).split()))
    parts = [part for sentence in sentences for part in textwrap.wrap(sentence, _LONGEST_SENTENCE)]
    if script := [(part, symbols) for part in parts if (symbols := spell(part))]:
        return script
    raise InterpError(f"{text!r} has nothing that Lyre can say; give some English words.")
