"""The emotion that is planted in Lyre's training targets. `actors.py` prints what real actors do."""

from dataclasses import replace

import numpy as np
from wiring import EMOTIONS

from interp.models.lyre.tokens import SYMBOLS, Melody
from interp.speech.spelling import VOWELS

# Each at strength 1. Factors on duration: of everything, and further of vowels and of gaps between words.
# Pitch: a factor on its range, a shift, and a fall over the sentence, in semitones.
# Energy: a shift, a fall over the sentence, and a further shift in the gaps.
STYLES = {
    "sad": {"slower": 1.3, "vowels": 1.4, "gaps": 1.5, "wider": 0.2, "higher": 3.5, "fall": 2.0}
    | {"louder": -1.5, "fade": 3.0, "hush": -3.0},
    "happy": {"slower": 0.95, "wider": 1.8, "higher": 5.0, "louder": 1.5},
    "fear": {"slower": 0.85, "wider": 0.5, "higher": 8.0, "louder": -1.0},
}

_VOWEL = np.array([symbol[:-1] in VOWELS for symbol in SYMBOLS])
_SONOROUS = _VOWEL | np.isin(SYMBOLS, ["L", "M", "N", "NG", "R", "W", "Y"])


def styled(melody: Melody, emotion: np.ndarray) -> Melody:
    """One sentence's melody with a strength for each of `EMOTIONS`."""

    def shift(key: str) -> float:
        return emotion @ [STYLES[name].get(key, 0.0) for name in EMOTIONS]

    def factor(key: str) -> float:
        return np.prod(np.array([STYLES[name].get(key, 1.0) for name in EMOTIONS]) ** emotion)

    vowel, gap = _VOWEL[melody.symbols], melody.symbols == SYMBOLS.index(" ")
    along, middle = np.linspace(0, 1, len(gap)), np.nanmedian(np.append(melody.pitch, 0))
    sounding = np.clip((melody.energy + 9) / 9, 0, 1)
    return replace(
        melody,
        duration=melody.duration * factor("slower") * factor("vowels") ** vowel * factor("gaps") ** gap,
        pitch=middle
        + shift("higher")
        + (melody.pitch - middle) * factor("wider")
        - shift("fall") * (along - 0.5),
        energy=melody.energy + (shift("louder") - shift("fade") * along + shift("hush") * gap) * sounding,
    )


def without_creak(melody: Melody) -> Melody:
    """Kokoro's voice loses its pitch as many sentences end. Give those sounds their neighbours' pitch."""
    voiced, frames = ~np.isnan(melody.pitch), np.arange(len(melody.pitch))
    if not voiced.any():
        return melody
    filled = np.interp(frames, frames[voiced], melody.pitch[voiced])
    return replace(melody, pitch=np.where(_SONOROUS[melody.symbols], filled, melody.pitch))
