"""Lyre's codec: the half of Kokoro-82M that turns phones, durations, pitch and energy into sound."""

import json
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import onnxruntime
import torch
from safetensors.numpy import load_file, save_file
from scipy.ndimage import uniform_filter1d

from interp.files import ASSETS, atomic, cache_path, digest
from interp.hub import fetch
from interp.models.lyre import vocoder
from interp.models.lyre.tokens import CENTRE_HZ, SYMBOLS, Melody

RATE = 24_000
UNIT = 0.025
TEXT = ("input_ids", "style")
CUT = ("/encoder/Clip_output_0", "/encoder/F0_proj/Conv_output_0", "/encoder/N_proj/Conv_output_0")

_TAIL = (2, 1)  # units of silence under the last symbol and the closing pad
_SOUNDS = dict(
    zip(
        "AA AE AH AO AW AY EH EY IH IY OW OY UH UW B CH D DH F G HH JH K L M N NG P R S SH T TH V W Y Z ZH".split(),  # noqa: E501, SIM905
        "ɑæʌɔWIɛAɪiOYʊubʧdðfɡhʤklmnŋpɹsʃtθvwjzʒ",
        strict=True,
    )
) | {"ER": "ɜɹ", "ER0": "əɹ", "AH0": "ə"}


class Kokoro:
    """Kokoro sounds each token during the span of the one before, so a frame owns those earlier spans."""

    def __init__(self, device: torch.device | str = "cpu") -> None:
        self.device = device
        self.checkpoint = fetch("onnx-community/Kokoro-82M-v1.0-ONNX", ["onnx/model.onnx", "tokenizer.json"])
        self._graph = self.checkpoint.folder / "onnx" / "model.onnx"
        vocabulary = json.loads((self.checkpoint.folder / "tokenizer.json").read_bytes())["model"]["vocab"]
        self.ids = [[vocabulary[letter] for letter in _letters(symbol)] for symbol in SYMBOLS]
        self.style = load_file(ASSETS / "lyre-voice.safetensors")["style"]

    def inputs(self, symbols: Sequence[int] | np.ndarray) -> dict[str, np.ndarray]:
        ids = [0, *(token for symbol in symbols for token in self.ids[symbol]), 0]
        return {"input_ids": np.array([ids]), "style": self.style}

    def part(self, inputs: Sequence[str], outputs: Sequence[str]) -> onnxruntime.InferenceSession:
        """The graph from `inputs` to `outputs`, cut once and cached."""
        path = cache_path("kokoro", digest([self.checkpoint.revision, inputs, outputs]) + ".onnx")
        if not path.exists():
            import onnx

            whole = onnx.utils.Extractor(onnx.load(self._graph))
            with atomic(path) as scratch:
                onnx.save(whole.extract_model(list(inputs), list(outputs)), scratch)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry("session.force_spinning_stop", "1")
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def edges(self, melody: Melody) -> np.ndarray:
        """(frames + 1,) frame boundaries in whole units. Rounding errors don't add up."""
        shortest = [len(self.ids[symbol]) for symbol in melody.symbols]
        return np.append(0, np.floor(np.maximum(melody.duration, shortest).cumsum() + 0.5)).astype(int)

    def render(self, melody: Melody) -> np.ndarray:
        front, middle, back = self._stages
        spectrum = middle(*front.run(None, self.feed(melody)))
        return back.run(None, {vocoder.OUTPUT: spectrum})[0][0].clip(-1, 1)

    def feed(self, melody: Melody) -> dict[str, np.ndarray]:
        """The graph's values at `CUT`."""
        edges = self.edges(melody)
        units = np.diff(edges)
        spans = []
        for symbol, total in zip(melody.symbols, units, strict=True):
            extra = len(self.ids[symbol]) - 1  # a stress mark, or the first half of "er"
            lead = max(1, total // (extra + 2))
            spans += [*[lead] * extra, total - lead * extra]

        # Pitch and energy have two values a unit.
        voiced = ~np.isnan(melody.pitch)
        hertz = np.zeros(2 * edges[-1])
        if voiced.any():
            centres = edges[:-1] + edges[1:] - 0.5
            semitones = np.interp(np.arange(len(hertz)), centres[voiced], melody.pitch[voiced])
            hertz = CENTRE_HZ * 2 ** (semitones / 12) * voiced.repeat(2 * units)
        tail = (0, 2 * sum(_TAIL))
        energy = uniform_filter1d(np.pad(melody.energy.repeat(2 * units), tail, constant_values=-9.3), 3)
        values = [[*spans, *_TAIL]], [[np.pad(hertz, tail)]], [[energy]]
        feed = {name: np.array(value, dtype=np.float32) for name, value in zip(CUT, values, strict=True)}
        return self.inputs(melody.symbols) | feed

    @cached_property
    def _stages(self) -> tuple[onnxruntime.InferenceSession, vocoder.Vocoder, onnxruntime.InferenceSession]:
        path = cache_path("kokoro", digest([self.checkpoint.revision, self.style.tolist()]) + ".safetensors")
        if not path.exists():
            with atomic(path) as scratch:
                save_file(vocoder.read_weights(self._graph, self.style), scratch)
        weights = {name: torch.tensor(value, device=self.device) for name, value in load_file(path).items()}
        front = self.part([*TEXT, *CUT], vocoder.INPUTS)
        return front, vocoder.Vocoder(weights), self.part([vocoder.OUTPUT], ["waveform"])


def _letters(symbol: str) -> str:
    """A symbol in Kokoro's alphabet."""
    stress = {"1": "ˈ", "2": "ˌ"}.get(symbol[-1], "")
    return stress + _SOUNDS.get(symbol, _SOUNDS.get(symbol.rstrip("012"), symbol))
