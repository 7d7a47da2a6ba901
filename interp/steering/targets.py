"""What a sweep steers along: a bundled emotion, a mix such as `sad+0.5*fear`, or a user's own direction."""

import operator
import re
from functools import reduce
from pathlib import Path

from interp.emotions import canonical
from interp.errors import InterpError
from interp.models.sampling import Sampling
from interp.models.speaker import Speaker
from interp.steering.direction import Direction
from interp.steering.finding import Contrast, find_contrast
from interp.steering.sentences import bundled

_TERM = re.compile(r"([+-]|^)(?:(\d*\.?\d+)\*)?([a-z]+)")


class Target:
    """`emotion` is what the judge is asked for: in a mix, the first one named.

    `key` tells targets apart within a run, and `norm_key` is shared by those whose doses have one norm.
    """

    def __init__(self, given: str | Path | Direction, speaker: Speaker, sampling: Sampling) -> None:
        self._speaker, self._sampling = speaker, sampling
        self._contrasts: dict[tuple[str, str], Contrast] = {}
        if not isinstance(given, Direction) and str(given).endswith(".safetensors"):
            given = Direction.load(given)
        self._own = given if isinstance(given, Direction) else None
        if self._own:
            speaker.check_push(self._own.at(int(self._own.vectors.norm(dim=1).argmax()), 1))
            self.name, self.key = self._own.name, self._own.identity
            self.norm_key, self.can_shuffle = self.key, "texts" in self._own.meta
        else:
            self.name = re.sub("[a-z]+", lambda word: canonical(word[0]), str(given).lower().replace(" ", ""))
            self._terms = _parse(self.name)
            self.key, self.norm_key, self.can_shuffle = self.name, "flat", True
        named = re.search(r"[^\W\d][\w ]*", self.name)
        self.emotion = canonical(named[0] if named else self.name)

    def direction(self, voice: str, shuffle: int | None = None) -> Direction:
        if self._own is None:
            parts = [self._contrast(emotion, voice).direction(shuffle) for _, emotion in self._terms]
            weighted = (part if w == 1 else w * part for (w, _), part in zip(self._terms, parts, strict=True))
            return reduce(operator.add, weighted)
        if shuffle is None:
            return self._own
        return self._contrast(self.name, voice).direction(shuffle)

    def _contrast(self, emotion: str, voice: str) -> Contrast:
        if (emotion, voice) not in self._contrasts:
            meta = self._own.meta if self._own else {}
            sampling = Sampling(**meta["sampling"]) if meta else self._sampling
            recipe = meta.get("texts"), meta.get("flat_texts"), meta.get("voice", voice), meta.get("seed", 0)
            self._contrasts[emotion, voice] = find_contrast(self._speaker, emotion, *recipe, sampling)
        return self._contrasts[emotion, voice]


def _parse(mix: str) -> list[tuple[float, str]]:
    if not mix or _TERM.sub("", mix):
        raise InterpError(f"'{mix}' is not an emotion, a mix such as sad+0.5*fear, or a .safetensors file.")
    terms = [(float(sign + (weight or "1")), emotion) for sign, weight, emotion in _TERM.findall(mix)]
    for _, emotion in terms:
        if bundled(emotion) in (bundled("flat"), bundled("test")):
            raise InterpError("A direction leads away from flat speech; choose an emotion such as sad.")
    return terms
