"""Fit interp/assets/speller.safetensors on the CMU Pronouncing Dictionary.

Usage: python recipes/speller.py cmudict.dict
"""

import random
import re
import sys
from itertools import groupby
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch.nn.utils.rnn import pad_sequence

from interp.files import ASSETS
from interp.speech.spelling import BLANK, LETTERS, PHONES, Speller, add_stress, guess_phones

EPOCHS, BATCH, HELD_OUT = 4, 128, 1000


def main(dictionary: Path) -> None:
    random.seed(0)
    torch.manual_seed(0)
    lines = [line.split("#")[0].split() for line in dictionary.read_text(encoding="utf-8").splitlines()]
    entries = [(word, tuple(phones)) for word, *phones in lines if re.fullmatch("[a-z][a-z']+", word)]
    random.shuffle(entries)
    test, train = entries[:HELD_OUT], sorted(entries[HELD_OUT:], key=lambda entry: len(entry[0]))

    batches = []
    for _, same_length in groupby(train, key=lambda entry: len(entry[0])):
        group = list(same_length)
        for start in range(0, len(group), BATCH):
            words, phones = zip(*group[start : start + BATCH], strict=True)
            letters = torch.tensor([[LETTERS.index(letter) for letter in word] for word in words])
            targets = [torch.tensor([PHONES.index(phone) for phone in way]) for way in phones]
            batches.append((letters, pad_sequence(targets, batch_first=True), [len(way) for way in phones]))

    speller = Speller()
    optimiser = torch.optim.AdamW(speller.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, EPOCHS * len(batches), pct_start=0.1)
    for _ in range(EPOCHS):
        for letters, targets, lengths in random.sample(batches, len(batches)):
            heard = speller(letters)
            loss = torch.nn.functional.ctc_loss(
                heard, targets, [len(heard)] * len(letters), lengths, BLANK, "sum", zero_infinity=True
            )
            optimiser.zero_grad()
            (loss / BATCH).backward()
            torch.nn.utils.clip_grad_norm_(speller.parameters(), 2.0)
            optimiser.step()
            schedule.step()
    save_file({name: w.half() for name, w in speller.state_dict().items()}, ASSETS / "speller.safetensors")

    def bare(phones: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(phone.rstrip("012") for phone in phones)

    def primary(phones: tuple[str, ...]) -> list[bool]:
        return [phone.endswith("1") for phone in phones]

    print("phones right:", sum(bare(guess_phones(word)) == bare(way) for word, way in test) / HELD_OUT)
    stressed = sum(primary(add_stress(word, bare(way))) == primary(way) for word, way in test)
    print("primary stress right:", stressed / HELD_OUT)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
