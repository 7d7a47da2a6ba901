"""From the push to the output head: does the plan never arrive, or can the decoder not act on it?"""

from collections.abc import Iterator, Sequence
from typing import Any, Unpack

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from interp.activations import passes
from interp.errors import InterpError
from interp.models.decode import Generation
from interp.models.push import Push
from interp.models.speaker import Speaker
from interp.progress import progress
from interp.stats import t_interval
from interp.steering.direction import Direction
from interp.steering.sentences import bundled
from interp.steering.verdict import FEWEST_SENTENCES, confidence
from interp.studies.emotion.bench import Bench, Options, bounded

EMOTIONS = ("sad", "happy", "fear", "angry")
ARRIVES = 0.1  # of the dose
_SURVIVAL = ["size", "along_push", "along_direction"]
_LEAST_KL = 1e-6  # nats; less is rounding


def study_depth(
    model: Speaker | str | None = None, emotions: str | Sequence[str] = EMOTIONS, **options: Unpack[Options]
) -> pd.DataFrame:
    """A row for each emotion, layer and slot: how far a push moves the token distribution that is read there.

    `attrs["tables"]` has the push's `survival` by layer, and a `diagnosis` for each emotion.
    """
    bench = Bench(model, **options)
    speaker, targets = bench.speaker, bench.targets(emotions)
    sentences = bundled("test")[: FEWEST_SENTENCES if bench.quick else None]
    takes = bench.takes(targets, sentences)
    plain = {take.sentence: take for take in takes if take.dose is None}
    pushed = [take for take in takes if take.dose]
    with bench.open("depth", sentences, [target.name for target in targets]) as run:
        bench.speak(run, list(plain.values()))
        rows = []
        with progress("Following the push", len(pushed)) as advance:
            for sentence, take in plain.items():
                clip = bench.spoken(run, take)
                follower = Follower(
                    speaker, passes.Take(clip, speaker.times(clip.tokens), clip.tokens), bench.layer
                )
                for dosed in (dosed for dosed in pushed if dosed.sentence == sentence):
                    if run.record(unit := f"depth/{dosed.target.name}/{dosed.name}") is None:
                        direction = dosed.target.direction(bench.voice)
                        run.finish(unit, list(follower.follow(dosed.push() or Push({}), direction)))
                    labels = {
                        "emotion": dosed.target.name,
                        "condition": dosed.condition,
                        "sentence": sentence,
                    }
                    rows += [labels | row for row in run.record(unit)]
                    advance(1)
        if not rows:
            raise InterpError(f"{speaker.name} made no speech to follow; check it with `interp check`.")
        measured = pd.DataFrame(rows)
        result, tables = summarise_depth(measured)
        return bench.finish(run, "depth", result, tables, {"sentences": measured.sentence.nunique()})


class Follower:
    """Passes over one unsteered clip's tokens, so that a push changes the states and nothing else."""

    def __init__(self, speaker: Speaker, take: passes.Take, layer: int) -> None:
        self.speaker, self.take, self.layers = speaker, take, tuple(range(layer, speaker.layers + 1))
        self._plain: tuple[np.ndarray, Tensor] | None = None

    @torch.no_grad()
    def follow(self, push: Push, direction: Direction) -> Iterator[dict[str, Any]]:
        """A row for each layer and slot. Lengths are shares of the state's norm there, as a scale is."""
        if not len(self.take.times):
            return
        if self._plain is None:
            self._plain = self.speaker.speech_frames(Generation(self.take.tokens, "end")), self._states(None)
        speech, plain = self._plain
        if not speech.any():
            return
        plain, pushed = plain[:, speech], self._states(push)[:, speech]
        vector = push.vectors[self.layers[0]].to(plain)
        dose = vector.norm() / plain[0].norm(dim=2).mean()
        for layer, before, after in zip(self.layers, plain, pushed, strict=True):
            change = (after - before) / (dose * before.norm(dim=2).mean())
            along = torch.nn.functional.normalize(torch.stack([vector, direction.vectors[layer].to(plain)]))
            survival = [change.norm(dim=2).mean().item(), *(change @ along.T).mean((0, 1)).tolist()]
            for slot in range(self.speaker.layout.size):
                old, new = (self._log_chances(states[:, slot], slot) for states in (before, after))
                kl = (new.exp() * (new - old)).sum(1).mean().clamp(min=0).item()
                yield {"layer": layer, "slot": slot, "kl": kl, **dict(zip(_SURVIVAL, survival, strict=True))}

    def _states(self, push: Push | None) -> Tensor:
        (piece,) = passes.Pass(self.speaker, self.layers, "all", steer=push).pieces([self.take])
        return piece.states

    def _log_chances(self, states: Tensor, slot: int) -> Tensor:
        """What the head would choose among the slot's tokens, if the stack ended at these states."""
        lm = self.speaker.lm
        head = lm.lm_head.weight[self.speaker.layout.allowed(slot)].float()
        return (lm.model.norm(states) @ head.T).double().log_softmax(1)


def summarise_depth(measured: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """From a row for each emotion, condition, sentence, layer and slot. Intervals are over sentences."""
    keys = ["emotion", "layer", "slot", "sentence"]
    steered, random = (measured[measured.condition == name].set_index(keys) for name in ("steered", "random"))
    paired = steered.join(random[["kl", *_SURVIVAL]].add_suffix("_random")).reset_index()
    level = confidence(paired.emotion.nunique() * paired.slot.nunique())

    moves, survival, diagnosis = [], [], []
    for (emotion, layer, slot), own in paired.groupby(keys[:3], sort=False):
        ratio = t_interval(np.log((own.kl + _LEAST_KL) / (own.kl_random + _LEAST_KL)), level)
        moves.append(
            {"emotion": emotion, "layer": layer, "slot": slot, **own[["kl", "kl_random"]].mean()}
            | {name: float(np.exp(value)) for name, value in bounded("ratio", ratio).items()}
        )
        if slot == 0:
            means = own[[f"{name}{end}" for name in _SURVIVAL for end in ("", "_random")]].mean()
            survival.append(
                {"emotion": emotion, "layer": layer, **means}
                | bounded("along_direction", t_interval(own.along_direction))
            )
    result, table = pd.DataFrame(moves), pd.DataFrame(survival)

    for last in table[table.layer == table.layer.max()].itertuples():
        head = result[(result.emotion == last.emotion) & (result.layer == last.layer)]
        slots, arrived = list(head.slot[head.ratio_low > 1]), max(last.along_push, last.along_direction)
        if paired.sentence.nunique() < FEWEST_SENTENCES:
            verdict = "too few sentences"
        elif slots:
            verdict = "moves the tokens"
        else:
            verdict = "arrives, not acted on" if arrived >= ARRIVES else "never arrives"
        moved = ", ".join(map(str, slots))
        diagnosis.append(
            {"emotion": last.emotion, "arrives": arrived, "slots_moved": moved, "verdict": verdict}
        )
    return result, {"survival": table, "diagnosis": pd.DataFrame(diagnosis)}
