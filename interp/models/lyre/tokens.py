"""Lyre's vocabulary: a frame is a symbol, a duration, a pitch and an energy."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from interp.models.layout import Layout, Prompt
from interp.speech.pronounce import pronounce
from interp.speech.spelling import PHONES
from interp.speech.text import MARKS, spoken_tokens

SYMBOLS = (*PHONES, " ", *MARKS)
DURATIONS = np.geomspace(0.7, 28, 28)  # in Kokoro's units of 25 ms
PITCHES = np.arange(-10, 17.5, 0.5)  # semitones from CENTRE_HZ; one more code means unvoiced
ENERGIES = np.arange(-13, 10.5, 0.75)  # on Kokoro's own scale, where silence is about -9
CENTRE_HZ = 200.0
UNVOICED = len(PITCHES)

BACKBONE = "HuggingFaceTB/SmolLM2-135M-Instruct"
BEGIN = 1
TEXT_VOCABULARY = 49152
SCRIPT = TEXT_VOCABULARY  # the symbols again, as the prompt spells them
END_OF_SCRIPT = SCRIPT + len(SYMBOLS)
END_OF_TEXT = END_OF_SCRIPT + 1
START_OF_SPEECH = END_OF_TEXT + 1
LAYOUT = Layout(
    first=START_OF_SPEECH + 2,
    bands=(len(SYMBOLS), len(DURATIONS), len(PITCHES) + 1, len(ENERGIES)),
    stop=START_OF_SPEECH + 1,
)


@dataclass(frozen=True)
class Melody:
    """One value a frame of each slot, unquantised. `pitch` is NaN where unvoiced."""

    symbols: np.ndarray
    duration: np.ndarray
    pitch: np.ndarray
    energy: np.ndarray

    @classmethod
    def from_codes(cls, codes: np.ndarray) -> "Melody":
        symbols, duration, pitch, energy = codes.T
        return cls(symbols, DURATIONS[duration], np.append(PITCHES, np.nan)[pitch], ENERGIES[energy])

    def places(self) -> np.ndarray:
        """(frames, 4) codes before rounding."""
        pairs = (self.duration, DURATIONS), (self.pitch, PITCHES), (self.energy, ENERGIES)
        places = [np.interp(values, grid, np.arange(len(grid))) for values, grid in pairs]
        return np.nan_to_num(np.stack([self.symbols, *places], axis=1), nan=UNVOICED)

    def codes(self) -> np.ndarray:
        return self.places().round().astype(np.int64)


def spell(sentence: str) -> list[int]:
    """The symbols of one sentence: a space before each word, and one mark at the end. Empty if no words."""
    symbols: list[str] = []
    for token in spoken_tokens(sentence):
        if token not in MARKS:
            symbols += [" ", *pronounce(token)]
        elif symbols and symbols[-1] not in MARKS:
            symbols.append(token)
    if symbols and symbols[-1] not in ".!?":
        symbols[len(symbols) - (symbols[-1] == ",") :] = ["."]
    return [SYMBOLS.index(symbol) for symbol in symbols]


def build_prompt(sentences: Sequence[tuple[Sequence[int], Sequence[int]]]) -> Prompt:
    """The prompt for (text ids, symbols) pairs: each sentence's text, then its script.

    A script token has the position at which its frame will be predicted, and the text stands just before
    its script. The symbol to say next is thus always at distance zero, however long the passage.
    """
    ids, positions, said = [BEGIN], [-len(sentences[0][0]) - 2], 0
    for text, symbols in sentences:
        ids += [*text, END_OF_TEXT, *(SCRIPT + symbol for symbol in symbols)]
        end = said + LAYOUT.size * len(symbols)
        positions += [*range(said - len(text) - 1, said), *range(said, end, LAYOUT.size)]
        said = end
    ids += [END_OF_SCRIPT, START_OF_SPEECH]
    positions += [said, 0]
    lowest = min(positions)
    return Prompt(tuple(ids), tuple(position - lowest for position in positions))
