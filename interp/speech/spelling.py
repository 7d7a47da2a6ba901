"""A small letter-to-sound network: phones for unknown words, and stress for known ones."""

from functools import cache
from itertools import groupby, product

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from interp.files import ASSETS

LETTERS = "'abcdefghijklmnopqrstuvwxyz"
VOWELS = ("AA", "AE", "AH", "AO", "AW", "AY", "EH", "ER", "EY", "IH", "IY", "OW", "OY", "UH", "UW")
CONSONANTS = (
    *("B", "CH", "D", "DH", "F", "G", "HH", "JH", "K", "L", "M", "N"),
    *("NG", "P", "R", "S", "SH", "T", "TH", "V", "W", "Y", "Z", "ZH"),
)
PHONES = (*(vowel + stress for vowel in VOWELS for stress in "012"), *CONSONANTS)
BLANK = len(PHONES)


class Speller(nn.Module):
    """Letters (words, length) to CTC log-probabilities (2 x length, words, phones + blank)."""

    def __init__(self, width: int = 128) -> None:
        super().__init__()
        self.letters = nn.Embedding(len(LETTERS), 48)
        self.context = nn.LSTM(48, width, num_layers=2, bidirectional=True, batch_first=True)
        self.phones = nn.Linear(2 * width, 2 * (BLANK + 1))

    def forward(self, letters: Tensor) -> Tensor:
        logits = self.phones(self.context(self.letters(letters))[0])
        return logits.view(len(letters), -1, BLANK + 1).log_softmax(-1).transpose(0, 1)


def guess_phones(word: str) -> tuple[str, ...]:
    """ARPAbet with stress digits, from the spelling alone."""
    best = _hear(word)[:, 0].argmax(-1).tolist()
    return tuple(PHONES[index] for index, _ in groupby(best) if index != BLANK)


def add_stress(word: str, phones: tuple[str, ...]) -> tuple[str, ...]:
    """The likeliest way to put stress digits, with one primary, on a word's known phones."""
    ways = product(
        *([phone + stress for stress in "102"] if phone in VOWELS else [phone] for phone in phones)
    )
    candidates = [way for way in ways if sum(phone.endswith("1") for phone in way) == 1]
    if len(candidates) < 2:
        return candidates[0] if candidates else phones
    heard, count = _hear(word), len(candidates)
    targets = torch.tensor([[PHONES.index(phone) for phone in way] for way in candidates])
    lengths = torch.full([count], len(heard)), torch.full([count], len(phones))
    losses = nn.functional.ctc_loss(heard.expand(-1, count, -1), targets, *lengths, BLANK, reduction="none")
    return candidates[int(losses.argmin())]


@torch.inference_mode()
def _hear(word: str) -> Tensor:
    return _speller()(torch.tensor([[LETTERS.index(letter) for letter in word if letter in LETTERS]]))


@cache
def _speller() -> Speller:
    with torch.random.fork_rng([]):
        speller = Speller()
    speller.load_state_dict(load_file(ASSETS / "speller.safetensors"))
    return speller.eval()
