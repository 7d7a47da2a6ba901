"""The states that a speaker or an encoder has for each frame of some clips."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from interp.activations.edits import Edit
from interp.errors import InterpError
from interp.models.encoders import WINDOW_SECONDS, Encoder
from interp.models.push import Push
from interp.models.speaker import Speaker
from interp.models.tracing import Change, read_layers
from interp.speech.audio import RATE, read_audio, resample
from interp.speech.clip import Clip

Model = Speaker | Encoder
CONTEXT_SECONDS = 2


@dataclass(frozen=True, eq=False)
class Take:
    """A clip made ready for a model: its frames' (start, end) times and, for a speaker, its tokens."""

    clip: Clip
    times: np.ndarray
    tokens: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Piece:
    """(layers, frames, slots, width) `states` of take number `take`, from its frame `first` on."""

    take: int
    first: int
    states: Tensor


@dataclass(frozen=True, eq=False)
class Pass:
    """What to read from a model, and under which changes. Making one checks it, and loads no weights."""

    model: Model
    layers: tuple[int, ...]
    slot: int | Literal["all"] | None = None
    voice: str | None = None
    steer: Push | None = None
    edits: Sequence[Edit] = ()

    def __post_init__(self) -> None:
        model = self.model
        for layer in (*self.layers, *(edit.layer for edit in self.edits)):
            model.check_layer(layer)
        if not self.layers:
            raise InterpError("No layer was chosen; name one or more, or leave the choice out for all.")
        if isinstance(model, Encoder):
            if self.slot not in (None, "all") or self.voice is not None or self.steer is not None:
                raise InterpError(f"{model.name} only listens; leave out the slot, voice and steering.")
            return
        model.check_voice(self.voice)
        if self.slot not in (None, "all", *range(model.layout.size)):
            raise InterpError(
                f"{model.name} has no slot {self.slot}; choose from 0 to {model.layout.size - 1}."
            )
        if self.steer is not None:
            model.check_push(self.steer)

    def take(self, clip: Clip) -> Take:
        """A speaker's own clip keeps the tokens that it was made of. Any other goes through its codec."""
        if isinstance(self.model, Encoder):
            return Take(clip, self.model.times(clip))
        if not clip.text:
            raise InterpError(f"{self.model.name} needs the words of each recording; give its text.")
        if clip.tokens and clip.model == self.model.name:
            return Take(clip, self.model.times(clip.tokens), clip.tokens)
        tokens, times = self.model.encode(clip)
        return Take(clip, times, tokens)

    def pieces(self, takes: Sequence[Take]) -> Iterator[Piece]:
        """Every frame once, in no set order. A piece is small even when its clip is hours long."""
        model = self.model
        for piece in self._spoken(model, takes) if isinstance(model, Speaker) else self._heard(model, takes):
            if self.slot == "all" or piece.states.shape[2] == 1:
                yield piece
            else:
                kept = piece.states if self.slot is None else piece.states[:, :, [int(self.slot)]]
                yield Piece(piece.take, piece.first, kept.mean(dim=2, keepdim=True))

    def _spoken(self, speaker: Speaker, takes: Sequence[Take]) -> Iterator[Piece]:
        """The model is causal, so one pass over its tokens has the states that it had while making them."""
        size = speaker.layout.size
        for number, take in enumerate(takes):
            text = take.clip.text or ""
            voice = self.voice or (take.clip.speaker if take.clip.model == speaker.name else None)
            prompt = speaker.prompt(text, voice)
            first = len(prompt.ids) - 1  # this position predicts the first audio token
            where = first + speaker.layout.frames(take.tokens).starts[:, None] + np.arange(size)
            changes: list[tuple[int, Change]] = []
            if self.steer:
                gains = self.steer.gains(len(take.tokens) + 1, size * speaker.expected_frames(text))
                doses = {at: torch.tensor(gains).to(v)[:, None] * v for at, v in self.steer.vectors.items()}
                changes += [(layer, partial(_pushed, dose=dose)) for layer, dose in doses.items()]
            changes += self._changes([(where, 0)])
            inputs = {**speaker.inputs(prompt, take.tokens), "use_cache": False}
            found = read_layers(speaker.traced, speaker.traced_blocks, inputs, self.layers, changes)
            yield Piece(number, 0, torch.stack([stream[0, where] for stream in found]).float())

    def _heard(self, encoder: Encoder, takes: Sequence[Take]) -> Iterator[Piece]:
        windows = [window for number, take in enumerate(takes) for window in _windows(encoder, number, take)]
        windows.sort(key=lambda window: -len(window.wave))
        while windows:
            count = encoder.batch_size(len(windows[0].wave))
            batch, windows = windows[:count], windows[count:]
            entry, inputs = encoder.batch([window.wave for window in batch])
            spans = [encoder.spans(encoder.frame_count(len(window.wave))) for window in batch]
            rows = [
                (np.arange(len(span))[:, None], window.first + span.start)
                for window, own in zip(batch, spans, strict=True)
                for span in own
            ]
            found = read_layers(entry, encoder.traced_blocks, inputs, self.layers, self._changes(rows))
            streams = zip(*(stream.split([len(own) for own in spans]) for stream in found), strict=True)
            for window, own, layers in zip(batch, spans, streams, strict=True):
                states = torch.stack([_joined(stream, own)[window.kept, None] for stream in layers]).float()
                yield Piece(window.take, window.first + window.kept.start, states)

    def _changes(self, rows: Sequence[tuple[np.ndarray, int]]) -> list[tuple[int, Change]]:
        """`rows` has, for each row of a batch, the (frames, slots) positions and the first frame number."""

        def edited(stream: Tensor, edit: Edit) -> Tensor:
            stream = stream.clone()
            for row, (where, first) in enumerate(rows):
                stream[row, where] = edit(stream[row, where].float(), first + np.arange(len(where))).to(
                    stream
                )
            return stream

        return [(edit.layer, partial(edited, edit=edit)) for edit in self.edits]


def _joined(stream: Tensor, spans: Sequence[range]) -> Tensor:
    """(frames, width) from a row for each span, averaged where they overlap."""
    if len(spans) == 1:
        return stream[0]
    total = stream.new_zeros((spans[-1].stop, stream.shape[2]), dtype=torch.float32)
    counts = torch.zeros_like(total[:, :1])
    for row, span in zip(stream, spans, strict=True):
        total[span.start : span.stop] += row[: len(span)]
        counts[span.start : span.stop] += 1
    return total / counts


def _pushed(stream: Tensor, dose: Tensor) -> Tensor:
    stream = stream.clone()
    stream[0, -len(dose) :] += dose.to(stream.device)
    return stream


@dataclass(frozen=True, eq=False)
class _Window:
    """Audio that starts at frame `first` of a take. Its frames outside `kept` are only context."""

    take: int
    wave: np.ndarray
    first: int
    kept: slice


def _windows(encoder: Encoder, number: int, take: Take) -> Iterator[_Window]:
    wave, frames = resample(take.clip.audio, take.clip.rate, RATE), len(take.times)
    samples, context = WINDOW_SECONDS * RATE, CONTEXT_SECONDS * RATE // encoder.hop
    size, done = encoder.frame_count(samples), 0
    while done < frames:
        first = max(0, min(done - context, frames - size))
        end = frames if first + size >= frames else first + size - context
        yield _Window(number, wave[first * encoder.hop :][:samples], first, slice(done - first, end - first))
        done = end


def chosen_layers(model: Model, layers: int | Sequence[int] | None) -> tuple[int, ...]:
    """Ascending, each once. None means all."""
    return tuple(range(model.layers + 1) if layers is None else np.unique(layers).tolist())


@dataclass(frozen=True, eq=False)
class ClipStates:
    """`states[layer]` is (frames, width), or (frames, slots, width), and `times` is (frames, 2) seconds."""

    states: dict[int, np.ndarray] = field(repr=False)
    times: np.ndarray = field(repr=False)


def read_states(
    model: Model,
    clip: Clip | str | Path,
    layers: int | Sequence[int] | None = None,
    *,
    slot: int | Literal["all"] | None = None,
    voice: str | None = None,
    steer: Push | None = None,
    edits: Sequence[Edit] = (),
) -> ClipStates:
    """One clip's states, in memory. A speaker's frame is the mean of its tokens, unless `slot` is set.

    To get the states of a steered clip as they were, give the same `steer` again.
    """
    plan = Pass(model, chosen_layers(model, layers), slot, voice, steer, edits)
    take = plan.take(clip if isinstance(clip, Clip) else read_audio(clip))
    pieces = sorted(plan.pieces([take]), key=lambda piece: piece.first)
    states = torch.cat([piece.states for piece in pieces], dim=1).cpu().numpy()
    return ClipStates(
        dict(zip(plan.layers, states if slot == "all" else states[:, :, 0], strict=True)), take.times
    )
