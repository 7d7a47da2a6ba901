"""Every clip that a grid calls for, and the cells that each one serves."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from interp.errors import InterpError
from interp.files import digest
from interp.models.push import Push
from interp.models.speaker import clip_seed
from interp.steering.direction import random_like
from interp.steering.doses import Dose
from interp.steering.targets import Target

CONTROLS = ("random", "shuffled")
MOST_CLIPS = 200_000
_CUES = {
    "sad": "Sadly",
    "happy": "Happily",
    "angry": "Angrily",
    "fear": "Fearfully",
    "disgust": "Disgustingly",
    "surprise": "Surprisingly",
}


@dataclass(frozen=True)
class Take:
    """One clip in one cell. Takes with the same `name` are the same clip, which is made once."""

    target: Target
    dose: Dose | None
    condition: str
    voice: str
    seed: int
    sentence: int
    words: str

    @property
    def text(self) -> str:
        if self.condition != "prompted":
            return self.words
        keeps_capital = re.match(r"I\b|.[A-Z]", self.words)
        words = self.words if keeps_capital else self.words[0].lower() + self.words[1:]
        return f"{_CUES[self.target.emotion]}, {words}"

    @property
    def name(self) -> str:
        """A readable path. Its key makes it unique, whatever the names in it."""
        shared = {"baseline": "", "random": self.target.norm_key}
        dose = self.dose.columns if self.dose else {}
        parts = [self.condition, "" if self.condition in shared else self.target.name[:40]]
        parts += [f"layer{dose['layers']}"[:40], f"scale{dose['scales']}"[:40]] if dose else []
        folder = re.sub(r"[^\w.+-]", "_", "-".join(filter(None, parts)))
        key = digest([shared.get(self.condition, self.target.key), dose, self.voice])[:8]
        return f"{folder}/{self.sentence:02}-seed{self.seed}-{key}"

    @property
    def columns(self) -> dict[str, object]:
        dose = self.dose.columns if self.dose else {"layer": None, "scale": 0.0, "layers": "", "scales": ""}
        clip = {"voice": self.voice, "seed": self.seed, "sentence": self.sentence, "text": self.text}
        return {
            "emotion": self.target.name,
            "scored": self.target.emotion,
            **dose,
            "condition": self.condition,
            **clip,
        }

    def push(self) -> Push | None:
        """A control gets a fresh direction for each sentence and seed."""
        if self.dose is None:
            return None
        fresh = clip_seed(self.seed, f"{self.condition}: {self.words}")
        direction = self.target.direction(self.voice, fresh if self.condition == "shuffled" else None)
        if self.condition == "random":
            direction = random_like(direction, fresh)
        return direction.at(self.dose.layers, self.dose.scales)


def plan(
    targets: Sequence[Target],
    doses: Sequence[Dose],
    texts: Sequence[str],
    voices: Sequence[str],
    seeds: Sequence[int],
    controls: Sequence[str],
    prompting: bool,
) -> list[Take]:
    if unknown := set(controls) - set(CONTROLS):
        raise InterpError(f"There is no control '{min(unknown)}'; choose from {', '.join(CONTROLS)}.")
    count = len(targets) * (1 + len(doses) * (1 + len(controls))) * len(texts) * len(voices) * len(seeds)
    if not 0 < count <= MOST_CLIPS:
        raise InterpError(f"This grid has {count:,} clips; choose one with 1 to {MOST_CLIPS:,}.")
    if len({target.name for target in targets}) < len(targets):
        raise InterpError("Two directions have the same name; sweep each of them once, or in its own folder.")

    def cells(target: Target) -> Iterator[tuple[Dose | None, str]]:
        yield None, "baseline"
        if prompting and target.emotion in _CUES:
            yield None, "prompted"
        usable = [
            name for name in CONTROLS if name in controls and (name != "shuffled" or target.can_shuffle)
        ]
        yield from product(doses, ["steered", *usable])

    return [
        Take(target, dose, condition, voice, seed, sentence, words)
        for target in targets
        for dose, condition in cells(target)
        for voice, seed, (sentence, words) in product(voices, seeds, enumerate(texts))
    ]


def distinct(takes: Sequence[Take]) -> list[Take]:
    """One take for each clip. Those with one prompt come together, so that it is computed once."""
    return sorted({take.name: take for take in takes}.values(), key=lambda take: (take.voice, take.sentence))
