"""What every emotion judge does: clips to windows, windows to features, features to scores."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import islice
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from interp.evaluators.voices import Voices, mean_voice
from interp.evaluators.windows import TIMELINE_WINDOW, is_noise, timeline_windows
from interp.speech.audio import RATE, resample
from interp.speech.clip import Clip

DIMENSIONS = ("intensity", "valence")
NEGATIVE = ("sad", "angry", "fear", "disgust", "contempt")
BATCH = 4  # windows; more would outgrow a CPU's cache


class Listener(ABC):
    """Turns sound into `width` features. No window's features depend on another window."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._heard: WeakKeyDictionary[Clip, dict[bool, np.ndarray]] = WeakKeyDictionary()

    @abstractmethod
    def windows(self, audio: np.ndarray) -> list[np.ndarray]:
        """The parts of 16 kHz audio to listen to; none if it is silent."""

    @abstractmethod
    def embed(self, windows: Sequence[np.ndarray]) -> np.ndarray:
        """Features [windows, width]."""

    def embed_all(self, windows: Iterable[np.ndarray]) -> np.ndarray:
        waiting, found = iter(windows), [np.zeros((0, self.width), np.float32)]
        while batch := list(islice(waiting, BATCH)):
            found.append(self.embed(batch))
        return np.concatenate(found)

    def features(self, clips: Sequence[Clip]) -> np.ndarray:
        """The mean over each clip's windows [clips, width]; NaN for silence or mere noise."""
        sounds = (resample(clip.audio, clip.rate, RATE) for clip in clips)
        windows = [[] if is_noise(audio) else self.windows(audio) for audio in sounds]
        embedded = self.embed_all(window for own in windows for window in own)
        features = np.full((len(clips), self.width), np.nan, np.float32)
        for n, own in enumerate(np.split(embedded, np.cumsum([len(own) for own in windows]))[:-1]):
            if len(own):
                features[n] = own.mean(axis=0)
        return features

    def moments(self, clip: Clip) -> tuple[np.ndarray, np.ndarray]:
        """The centre of each timeline window in seconds, and its features; NaN where it is mostly quiet."""
        times, windows = timeline_windows(resample(clip.audio, clip.rate, RATE))
        features = np.full((len(times), self.width), np.nan, np.float32)
        features[[window is not None for window in windows]] = self.embed_all(
            self.prepare(window) for window in windows if window is not None
        )
        return times, features

    def prepare(self, window: np.ndarray) -> np.ndarray:
        """A raw window, treated as `windows` treats its own."""
        return window

    def voices(
        self, clips: Sequence[Clip], reference: Sequence[Clip], timeline: bool = False
    ) -> list[np.ndarray | None]:
        """For each clip, the mean features of its speaker's reference clips other than itself, or None.

        A reference clip is heard once, however often it is passed.
        """
        speakers = Voices([clip.speaker for clip in reference])
        members = [[reference[n] for n in speakers.members(clip.speaker)] for clip in clips]
        needed = dict.fromkeys(other for own in members for other in own)
        new = [clip for clip in needed if timeline not in self._heard.setdefault(clip, {})]
        for clip, row in zip(
            new, map(self.mean_moment, new) if timeline else self.features(new), strict=True
        ):
            self._heard[clip][timeline] = row
        return [
            mean_voice(
                self._heard[other][timeline] for other in own if not np.array_equal(other.audio, clip.audio)
            )
            for clip, own in zip(clips, members, strict=True)
        ]

    def mean_moment(self, clip: Clip) -> np.ndarray:
        """Short windows are compared with short windows, since length leaves its mark on the features."""
        mean = mean_voice(self.moments(clip)[1])
        return np.full(self.width, np.nan, np.float32) if mean is None else mean


class Judge(ABC):
    """Scores clips. `identity` changes when the weights do. With `relative`, it can use a reference."""

    name: str
    identity: str
    emotions: tuple[str, ...]
    relative: bool = False

    def __init__(self, listener: Listener) -> None:
        self.listener = listener

    @property
    def outputs(self) -> tuple[str, ...]:
        return (*self.emotions, *DIMENSIONS)

    @abstractmethod
    def read(self, features: np.ndarray, voice: np.ndarray | None) -> dict[str, float]:
        """Scores for one row of features, given those of the same voice when neutral, if known.

        Unless it says otherwise, intensity is all that isn't neutral, and valence is happy less `NEGATIVE`.
        """

    def table(self, features: np.ndarray, voices: Sequence[np.ndarray | None] | None = None) -> pd.DataFrame:
        """The `outputs` for each row of features, and the `head` that gave them: `reference` or `plain`."""
        voices = [None] * len(features) if voices is None else voices
        values = np.full((len(features), len(self.outputs)), np.nan)
        heads: list[str | None] = [None] * len(features)
        for n in np.flatnonzero(~np.isnan(features[:, 0])).tolist():
            found = self.read(features[n], voices[n])
            found.setdefault("intensity", 1 - found.get("neutral", np.nan))
            found.setdefault("valence", found.get("happy", np.nan) - sum(found.get(e, 0) for e in NEGATIVE))
            values[n] = [found[name] for name in self.outputs]
            heads[n] = "plain" if voices[n] is None else "reference"
        return pd.DataFrame(values, columns=list(self.outputs)).assign(head=pd.array(heads, dtype="str"))

    def score(self, clips: Sequence[Clip], reference: Sequence[Clip] | None = None) -> pd.DataFrame:
        """One row a clip, NaN for silence or noise. `reference` is neutral clips, matched on `speaker`."""
        return self.table(self.listener.features(clips), self._voices(clips, reference, timeline=False))

    def timeline(self, clips: Sequence[Clip], reference: Sequence[Clip] | None = None) -> pd.DataFrame:
        """One row a window, with the `clip` number and the `time` of its centre. Each is heard alone."""
        parts = []
        for n, voice in enumerate(self._voices(clips, reference, timeline=True)):
            times, features = self.listener.moments(clips[n])
            parts.append(self.table(features, [voice] * len(times)).assign(clip=n, time=times))
        table = pd.concat(parts, ignore_index=True)[["clip", "time", *self.outputs, "head"]]
        table.attrs["window"] = TIMELINE_WINDOW
        return table

    def _voices(
        self, clips: Sequence[Clip], reference: Sequence[Clip] | None, timeline: bool
    ) -> list[np.ndarray | None]:
        return (
            self.listener.voices(clips, reference, timeline)
            if reference and self.relative
            else [None] * len(clips)
        )
