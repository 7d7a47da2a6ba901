"""What all speakers share. A new one supplies a prompt, a layout and a codec."""

import json
import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from interp.errors import InterpError
from interp.files import digest
from interp.models import tracing
from interp.models.decode import Generation, Request, generate
from interp.models.layout import Layout, Prompt
from interp.models.network import Network
from interp.models.push import Push
from interp.models.sampling import Sampling
from interp.progress import progress
from interp.speech.audio import speech_mask
from interp.speech.clip import Clip, Clips
from interp.speech.text import TAG

LONGEST_TEXT = 2500


class Speaker(Network, ABC):
    """A causal LM that speaks. Its weights load on first use, after the request has been checked."""

    layout: Layout
    rate: int
    frames_per_second: float
    voices: tuple[str, ...]
    tags: tuple[str, ...] = ()
    sampling = Sampling()
    slack = 2.0  # the length cap, as a multiple of the frames that a text should take

    def __init__(self, name: str, layers: int, width: int, device: torch.device, dtype: torch.dtype) -> None:
        self.name, self.layers, self.width, self.device, self.dtype = name, layers, width, device, dtype

    @cached_property
    @abstractmethod
    def lm(self) -> Any:
        """The stock transformers model."""

    @cached_property
    @abstractmethod
    def revision(self) -> str:
        """Changes whenever the weights or the codec do."""

    @cached_property
    @abstractmethod
    def fingerprint(self) -> str:
        """The same for every copy of these weights, wherever it is kept."""

    @abstractmethod
    def prompt(self, text: str, voice: str | None = None) -> Prompt: ...

    @abstractmethod
    def expected_frames(self, text: str) -> int:
        """About how many frames the text takes. Raises InterpError if it holds nothing to say."""

    @abstractmethod
    def encode(self, clip: Clip) -> tuple[tuple[int, ...], np.ndarray]:
        """A recording with its text as audio tokens, and each frame's (start, end) in the recording."""

    @abstractmethod
    def _render(self, codes: np.ndarray, seed: int) -> np.ndarray:
        """Sound for one or more frames of codes."""

    @abstractmethod
    def _edges(self, codes: np.ndarray) -> np.ndarray:
        """(frames + 1,) frame boundaries in seconds."""

    def __repr__(self) -> str:
        return f"{self.name} ({self.layers} layers, {str(self.dtype).removeprefix('torch.')}, {self.device})"

    @property
    def blocks(self) -> Any:
        return self.lm.model.layers

    @property
    def meta(self) -> dict[str, Any]:
        return {
            "model": self.name,
            "revision": self.revision,
            "dtype": str(self.dtype).removeprefix("torch."),
        }

    def speak(
        self,
        texts: str | Sequence[str],
        *,
        steer: Push | Sequence[Push | None] | None = None,
        seed: int = 0,
        voice: str | None = None,
        sampling: Sampling | None = None,
        batch_size: int | None = None,
    ) -> Clips:
        """A clip for each text. `steer` is one push for all, or one each.

        A clip's random numbers follow from `seed` and its text alone, so its steered twin shares them.
        """
        texts = [texts] if isinstance(texts, str) else list(texts)
        pushes = steer if isinstance(steer, Sequence) else [steer] * len(texts)
        if len(pushes) != len(texts):
            raise InterpError(
                f"There are {len(texts)} texts but {len(pushes)} pushes; give one, or one each."
            )
        voice = self.check_voice(voice)
        self.check_texts(texts)
        requests = [
            self.request(text, voice, seed, push, sampling) for text, push in zip(texts, pushes, strict=True)
        ]
        clips = {}
        with progress("Speaking", len(texts)) as advance:
            for index, generation in self.generate(requests, sampling, batch_size=batch_size):
                clips[index] = self.clip(generation, texts[index], voice, seed)
                advance(1)
        return Clips(clips[index] for index in range(len(texts)))

    def request(
        self,
        text: str,
        voice: str | None,
        seed: int,
        push: Push | None = None,
        sampling: Sampling | None = None,
    ) -> Request:
        if push is not None:
            self.check_push(push)
        expected, seconds = self.expected_frames(text), (sampling or self.sampling).max_seconds
        cap = math.ceil(self.slack * expected if seconds is None else seconds * self.frames_per_second)
        return Request(self.prompt(text, voice), clip_seed(seed, text), cap, expected, push)

    def generate(
        self,
        requests: Sequence[Request],
        sampling: Sampling | None = None,
        *,
        batch_size: int | None = None,
        record: bool = False,
    ) -> Iterator[tuple[int, Generation]]:
        """Tokens without sound: (index of the request, its generation), as each finishes."""
        if batch_size is not None and batch_size < 1:
            raise InterpError(f"The batch size must be 1 or more, not {batch_size}.")
        if requests:
            sampling = sampling or self.sampling
            yield from generate(
                self.lm, self.layout, requests, sampling, batch_size=batch_size, record=record
            )

    def clip(self, generation: Generation, text: str, voice: str, seed: int) -> Clip:
        frames = self.layout.frames(generation.tokens)
        spoke = len(frames.codes) > 0
        audio = self._render(frames.codes, clip_seed(seed, text)) if spoke else np.zeros(0, np.float32)
        stop = generation.stop if spoke else "empty"
        return Clip(audio, self.rate, text, voice, self.name, seed, stop, frames.invalid, generation.tokens)

    def times(self, tokens: Sequence[int]) -> np.ndarray:
        """(frames, 2): when each valid frame starts and ends, in seconds."""
        edges = self._edges(self.layout.frames(tokens).codes)
        return np.stack([edges[:-1], edges[1:]], axis=1)

    def speech_frames(self, generation: Generation) -> np.ndarray:
        """Which frames hold speech rather than quiet."""
        clip = self.clip(generation, "", self.voices[0], 0)
        return speech_mask(clip.audio, clip.rate, *self.times(clip.tokens).T)

    def inputs(self, prompt: Prompt, tokens: Sequence[int] = ()) -> dict[str, Tensor]:
        """Keyword arguments with which `lm` reads a prompt and its audio tokens, as a batch of one."""
        whole = prompt.extended(tokens)
        ids, positions = torch.tensor([[whole.ids], [whole.positions]], device=self.device)
        return {"input_ids": ids, "position_ids": positions, "attention_mask": torch.ones_like(ids)}

    def trace(self, text: str, tokens: Sequence[int] = (), voice: str | None = None) -> Any:
        """nnsight's tracer for one pass over a text and its audio tokens, to open in a `with` statement."""
        return tracing.trace(self.lm, self.inputs(self.prompt(text, voice), tokens))

    @property
    def traced(self) -> Any:
        """`lm` as nnsight sees it, for use inside `trace`."""
        return tracing.traced(self.lm)

    @property
    def traced_blocks(self) -> Any:
        return self.traced.model.layers

    def check_voice(self, voice: str | None) -> str:
        """The voice by its proper name, or the default one."""
        for known in self.voices:
            if voice is None or known.lower() == voice.strip().lower():
                return known
        raise InterpError(f"{self.name} has no voice '{voice}'; choose from {', '.join(self.voices)}.")

    def check_push(self, push: Push) -> None:
        if not isinstance(push, Push):
            raise InterpError("`steer` takes a dose, such as direction.at(layer=18, scale=0.25).")
        if push.made_for and push.made_for[1] != self.fingerprint:
            raise InterpError(
                f"This direction was made for other weights ({push.made_for[0]}); find one for {self.name}."
            )
        for layer, vector in push.vectors.items():
            self.check_layer(layer)
            if vector.shape != (self.width,) or not vector.isfinite().all():
                raise InterpError(f"The push at layer {layer} must be {self.width} finite numbers.")

    def check_texts(self, texts: Sequence[str]) -> None:
        for text in texts:
            if len(text) > LONGEST_TEXT:
                raise InterpError(
                    f"A text has {len(text):,} characters; split it to {LONGEST_TEXT:,} at most."
                )
            self.expected_frames(text)
        for tag in sorted({tag for text in texts for tag in TAG.findall(text)} - set(self.tags)):
            known = f"Its tags are {', '.join(self.tags)}." if self.tags else "It has no tags."
            warnings.warn(f"{self.name} was not trained on the tag <{tag}>. {known}", stacklevel=3)


def clip_seed(seed: int, text: str) -> int:
    return int(digest([int(seed), text]), 16) >> 1


def plain_tokenizer(folder: Path) -> Tokenizer:
    """A model's tokenizer without its added tokens, so that no text can spell a control token."""
    described = json.loads((folder / "tokenizer.json").read_bytes())
    described |= {"added_tokens": [], "post_processor": None, "truncation": None, "padding": None}
    return Tokenizer.from_str(json.dumps(described))
