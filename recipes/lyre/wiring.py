"""The parts of Lyre that are set, not trained: the new embeddings, and two attention blocks that route.

Block 14 spreads each sentence's emotion from its END_OF_TEXT token over its script. Block 15 hands each
frame the emotion and the next few symbols, from the script tokens that share its position.
"""

import math

import torch
from torch import Tensor

from interp.models.lyre.tokens import (
    END_OF_SCRIPT,
    END_OF_TEXT,
    LAYOUT,
    SCRIPT,
    START_OF_SPEECH,
    SYMBOLS,
    UNVOICED,
)

WIDTH, HEAD, HEADS, GROUPS = 576, 64, 9, 3
READING_BLOCKS, POINTER_LAYER = 13, 15
EMOTIONS = ("sad", "happy", "fear")
NORM = 3000.0  # of a new embedding: six times what SmolLM2's blocks add, so they barely blur it
SCRIPT_CODE, FRAME_CODE = 200.0, 850.0  # the length of an emotion at strength 1
LOOKAHEAD = {0: 1500, 1: 1000, 2: 650, 3: 500, 4: 500, 5: 400, 7: 400, 10: 400, 14: 400}  # frames: length

_FLAG, _VALUE, _NAME = 0.9, math.sqrt(1 - 0.9**2), 32
_FREQUENCIES = 100_000.0 ** -(torch.arange(0, HEAD, 2) / HEAD)
_generator = torch.Generator().manual_seed(0)
_basis = iter(torch.linalg.qr(torch.randn(WIDTH, WIDTH, generator=_generator))[0])


def _take(count: int) -> Tensor:
    return torch.stack([next(_basis) for _ in range(count)])


FRAME_EMOTION, SCRIPT_EMOTION = _take(len(EMOTIONS)), _take(len(EMOTIONS))
_SCRIPT_FLAG, TEXT_FLAG = _take(2)
_SLOT_FLAGS = _take(LAYOUT.size)  # which slot a token's position predicts
_SCRIPT_NAME, _SPOKEN_NAME = _take(_NAME), _take(_NAME)
_ORDINALS = [_take(9) for _ in LAYOUT.bands[1:]]
_AHEAD = [_take(_NAME) for _ in LOOKAHEAD]
_NAMES = torch.nn.functional.normalize(torch.randn(len(SYMBOLS) + 1, _NAME, generator=_generator), dim=1)


def embeddings() -> Tensor:
    """A row for each id from SCRIPT on: a flag for the token's kind, plus a code for its value."""
    rows = torch.zeros(LAYOUT.bounds[-1], WIDTH)
    rows[SCRIPT : END_OF_SCRIPT + 1] = _FLAG * _SCRIPT_FLAG + _VALUE * _NAMES @ _SCRIPT_NAME
    rows[END_OF_TEXT] = TEXT_FLAG
    rows[START_OF_SPEECH] = rows[LAYOUT.stop] = _SLOT_FLAGS[0]
    values = [_NAMES[:-1] @ _SPOKEN_NAME]
    for band, space in zip(LAYOUT.bands[1:], _ORDINALS, strict=True):
        angles = torch.linspace(0, math.pi, band)[:, None] * torch.tensor([1.0, 2.0, 4.0, 8.0])
        values.append(torch.cat([angles.cos(), angles.sin()], dim=1) / 2 @ space[:8])
    values[2][UNVOICED] = _ORDINALS[1][8]
    for slot, value in enumerate(values):
        flag = _SLOT_FLAGS[(slot + 1) % LAYOUT.size]
        rows[LAYOUT.bounds[slot] : LAYOUT.bounds[slot + 1]] = _FLAG * flag + _VALUE * value
    return NORM * rows[SCRIPT:]


def spreader(readout: Tensor, bias: Tensor) -> dict[str, Tensor]:
    """One head that attends to the latest END_OF_TEXT, and reads its emotion from the normed state."""
    pair = 22  # turns so slowly that the logit falls in a straight line: 100, less 0.05 a position
    key, query = torch.zeros(2, HEAD)
    key[pair] = 1
    query[pair], query[pair + HEAD // 2] = 100, 0.05 / _FREQUENCIES[pair]
    q, k = _matching(query.outer(_SCRIPT_FLAG / _FLAG), key.outer(TEXT_FLAG))
    return _attention(
        q, k, readout + bias.outer(TEXT_FLAG) / math.sqrt(WIDTH), SCRIPT_CODE * SCRIPT_EMOTION.T
    )


def pointer() -> dict[str, Tensor]:
    """Nine heads, each locked by rotary phase on the script token a fixed number of frames ahead."""
    pairs, peak = 20, 80.0
    used = (torch.arange(HEAD // 2) < pairs).float()

    def phase(distance: int) -> Tensor:
        angles = _FREQUENCIES * distance
        return torch.cat([angles.cos() * used, angles.sin() * used])

    queries = [
        sum(phase(LAYOUT.size * ahead - slot).outer(flag / _FLAG) for slot, flag in enumerate(_SLOT_FLAGS))
        for ahead in LOOKAHEAD
    ]
    q, k = _matching(torch.cat(queries) * peak / pairs, phase(0).outer(_SCRIPT_FLAG / _FLAG))
    v, o = torch.zeros(HEAD, WIDTH), torch.zeros(WIDTH, HEADS, HEAD)
    emotion = slice(_NAME, _NAME + len(EMOTIONS))
    v[:_NAME], v[emotion] = _SCRIPT_NAME / _VALUE, SCRIPT_EMOTION * NORM / SCRIPT_CODE
    for head, (space, length) in enumerate(zip(_AHEAD, LOOKAHEAD.values(), strict=True)):
        o[:, head, :_NAME] = length * space.T
    o[:, 0, emotion] = FRAME_CODE * FRAME_EMOTION.T
    return _attention(q, k.repeat(GROUPS, 1), v.repeat(GROUPS, 1) / math.sqrt(WIDTH), o.flatten(1))


def _matching(queries: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
    """Undo the norm's gain of sqrt(width) on both sides, and attention's division by sqrt(head)."""
    return queries / math.sqrt(WIDTH), keys * math.sqrt(HEAD / WIDTH)


def _attention(*matrices: Tensor) -> dict[str, Tensor]:
    return {f"self_attn.{name}_proj.weight": matrix for name, matrix in zip("qkvo", matrices, strict=True)}
