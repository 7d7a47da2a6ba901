"""A piece of speech in memory."""

import base64
import html
import io
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import soundfile

from interp.files import atomic


@dataclass(frozen=True, eq=False)
class Clip:
    """Mono float32 `audio` at `rate` Hz. A speaker's clip also says how it was made.

    `stop` is `end` (the stop token), `length` (cut off at the cap) or `empty` (no valid frame).
    """

    audio: np.ndarray = field(repr=False)
    rate: int
    text: str | None = None
    speaker: str | None = None
    model: str | None = None
    seed: int | None = None
    stop: str | None = None
    invalid_frames: int = 0
    tokens: tuple[int, ...] = field(default=(), repr=False)

    @property
    def seconds(self) -> float:
        return len(self.audio) / self.rate

    def save(self, path: str | Path) -> None:
        """Write a 16-bit WAV file."""
        with atomic(Path(path).expanduser()) as scratch:
            scratch.write_bytes(self._wav())

    def _wav(self) -> bytes:
        wav = io.BytesIO()
        soundfile.write(wav, self.audio, self.rate, subtype="PCM_16", format="WAV")
        return wav.getvalue()

    def _repr_html_(self) -> str:
        """A notebook shows a player."""
        source = f"data:audio/wav;base64,{base64.b64encode(self._wav()).decode()}"
        return f'<div><audio controls src="{source}"></audio> {html.escape(self.text or "")}</div>'


class Clips(list[Clip]):
    """A list of clips, which a notebook shows as players."""

    def _repr_html_(self) -> str:
        return "".join(clip._repr_html_() for clip in self)
