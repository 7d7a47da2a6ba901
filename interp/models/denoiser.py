"""Speech enhancement by a model that the user names: an ONNX graph from a 16 kHz wave to a cleaner one."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from interp.errors import InterpError
from interp.files import file_digest
from interp.hub import fetch
from interp.speech.audio import RATE

WINDOW, OVERLAP = 300 * RATE, 10 * RATE
_WANTED = "give an ONNX model that takes one 16 kHz wave of any length, and returns one as long"


class Denoiser:
    """From an .onnx file, or a folder or hub id that holds just one."""

    def __init__(self, name: str | Path) -> None:
        path = Path(name).expanduser()
        if path.suffix == ".onnx" and not path.is_file():
            raise InterpError(f"{name} is not a file; check the path.")
        patterns = ["*.onnx", "*.onnx_data", "*.onnx.data"]
        found = [path] if path.is_file() else sorted(fetch(name, patterns).folder.rglob("*.onnx"))
        if len(found) != 1:
            raise InterpError(f"{name} holds {len(found)} .onnx files; name the one file to use.")
        self.name, self.path = str(name), found[0]
        self.revision = [file_digest(part) for part in sorted(self.path.parent.glob(f"{self.path.name}*"))]
        self._clean(np.sin(np.arange(RATE + 1, dtype=np.float32)))

    def __call__(self, audio: np.ndarray) -> np.ndarray:
        """Cleaned in windows of 300 s that fade into each other over 10 s, and brought to a peak of 0.95."""
        cleaned, fade = np.zeros_like(audio), np.linspace(0, 1, OVERLAP, dtype=np.float32)
        for start in range(0, max(len(audio) - OVERLAP, 1), WINDOW - OVERLAP):
            piece = self._clean(audio[start : start + WINDOW])
            if start:
                piece[:OVERLAP] = fade * piece[:OVERLAP] + (1 - fade) * cleaned[start : start + OVERLAP]
            cleaned[start : start + WINDOW] = piece
        return cleaned * (0.95 / max(float(np.abs(cleaned).max()), 1e-6))

    def _clean(self, wave: np.ndarray) -> np.ndarray:
        try:
            (entry,) = self._session.get_inputs()
            shape = (1,) * (len(entry.shape) - 1) + (-1,)
            found = self._session.run(None, {entry.name: wave.reshape(shape)})[0].ravel()
        except Exception as error:  # onnxruntime's errors share no narrower class
            raise InterpError(f"{self.name} can't be run as a denoiser; {_WANTED}.") from error
        if abs(len(found) - len(wave)) > RATE // 10 or not np.isfinite(found).all():
            raise InterpError(f"{self.name} did not return a clean wave; {_WANTED}.")
        return np.pad(found[: len(wave)], (0, max(len(wave) - len(found), 0))).astype(np.float32)

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        return onnxruntime.InferenceSession(self.path, providers=["CPUExecutionProvider"])
