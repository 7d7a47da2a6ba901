"""Choosing the next token, by the same rules as transformers but from random numbers given in advance."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from interp.errors import InterpError


@dataclass(frozen=True)
class Sampling:
    """The defaults are those of Orpheus's notebook. Temperature 0 is greedy, and top-k 0 is no limit.

    With `grammar`, only the tokens that the frame's slot allows can be chosen. `max_seconds` replaces the
    length cap that follows the text.
    """

    temperature: float = 0.6
    top_p: float = 0.95
    top_k: int = 50
    repetition_penalty: float = 1.1
    grammar: bool = True
    max_seconds: float | None = None

    def __post_init__(self) -> None:
        for name, fits, rule in (
            ("temperature", 0 <= self.temperature < math.inf, "0 or more"),
            ("top_p", 0 < self.top_p <= 1, "above 0 and at most 1"),
            ("top_k", isinstance(self.top_k, int) and self.top_k >= 0, "a whole number, 0 or more"),
            ("repetition_penalty", 0 < self.repetition_penalty < math.inf, "above 0"),
            (
                "max_seconds",
                self.max_seconds is None or 0 < self.max_seconds <= 600,
                "above 0 and at most 600",
            ),
        ):
            if not fits:
                raise InterpError(f"{name.replace('_', '-')} must be {rule}, not {getattr(self, name)}.")


def sample(logits: Tensor, seen: Tensor, uniforms: Tensor, sampling: Sampling) -> Tensor:
    """A column of `logits` (rows, choices) for each row. `seen` marks the choices to penalise.

    The row's uniform number is looked up among the candidates in id order, so two conditions that share it
    choose alike wherever their distributions are alike.
    """
    if (penalty := sampling.repetition_penalty) != 1:
        logits = torch.where(seen, torch.where(logits < 0, logits * penalty, logits / penalty), logits)
    if sampling.temperature == 0:
        return logits.argmax(1)
    best, columns = logits.topk(min(sampling.top_k or logits.shape[1], logits.shape[1]))
    chances = ((best - best[:, :1]) / sampling.temperature).softmax(1)
    chances = chances * (chances.cumsum(1) - chances < sampling.top_p)
    columns, order = columns.sort(1)
    totals = chances.gather(1, order).cumsum(1)
    chosen = (totals < (1 - uniforms[:, None]) * totals[:, -1:]).sum(1, keepdim=True)
    return columns.gather(1, chosen)[:, 0]
