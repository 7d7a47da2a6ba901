"""Step 2: adapt SmolLM2's first blocks so that each sentence's END_OF_TEXT state holds its emotion.

Usage: python recipes/lyre/reading.py DATA WORK
"""

import random
import sys
from pathlib import Path

import pandas as pd
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from training import backbone, padded, read, tokenizer, train
from wiring import EMOTIONS, READING_BLOCKS, WIDTH, spreader

from interp.models.layout import Prompt
from interp.models.lyre.tokens import END_OF_SCRIPT, END_OF_TEXT, SCRIPT, SYMBOLS, build_prompt

STEPS, RANK, LONGEST = 560, 16, 28
ADAPTED = ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.o_proj", "mlp.down_proj")
GOEMOTIONS = {
    "grief": ("sad", 1.0),
    "sadness": ("sad", 0.85),
    "disappointment sadness": ("sad", 0.7),
    "joy": ("happy", 0.85),
    "excitement": ("happy", 0.85),
    "admiration joy": ("happy", 0.85),
    "relief": ("happy", 0.5),
    "fear": ("fear", 0.85),
    "nervousness": ("fear", 0.5),
    "neutral": ("neutral", 0.0),
}


class Adapter(nn.Module):
    """A frozen linear map plus a low-rank one."""

    def __init__(self, frozen: nn.Linear) -> None:
        super().__init__()
        self.frozen = frozen
        self.a = nn.Parameter(torch.randn(RANK, frozen.in_features) / frozen.in_features**0.5)
        self.b = nn.Parameter(torch.zeros(frozen.out_features, RANK))

    def forward(self, x: Tensor) -> Tensor:
        return self.frozen(x) + nn.functional.linear(nn.functional.linear(x, self.a), 4 * self.b)


def labelled(data: Path) -> pd.DataFrame:
    """Columns `text`, `emotion`, `strength` and `share`, the chance of being drawn."""
    files = sorted((Path(__file__).parent / "sentences").glob("*.csv"))
    own = pd.concat(pd.read_csv(file).assign(emotion=file.stem) for file in files)
    comments = pd.read_csv(data / "text" / "goemotions.csv").query("labels in @GOEMOTIONS")
    comments[["emotion", "strength"]] = [GOEMOTIONS[label] for label in comments.labels]
    tales = pd.read_csv(data / "text" / "tales.csv").query("emotion_a == emotion_b").dropna()
    tales = tales.assign(emotion=tales.emotion_a, strength=0.8)
    tales = tales[tales.emotion.isin([*EMOTIONS, "neutral"])]
    tables = []
    for table, share in ((own, 0.5), (comments, 0.32), (tales, 0.18)):
        table = table[[len(ids) <= LONGEST for ids in tokenizer(list(table.text)).input_ids]]
        sizes = table.groupby("emotion").text.transform("size")
        tables.append(table.assign(share=share * (1 + (table.emotion == "neutral")) / sizes))
    return pd.concat(tables, ignore_index=True)


def passage(texts: list[list[int]], script_kept: float) -> Prompt:
    """A prompt up to its last END_OF_TEXT. The scripts between are stand-ins, thinned to save time."""
    whole = build_prompt([(text, random.choices(range(len(SYMBOLS)), k=4 * len(text))) for text in texts])
    end = len(whole.ids) - whole.ids[::-1].index(END_OF_TEXT)
    kept = [
        i for i in range(end) if not SCRIPT <= whole.ids[i] <= END_OF_SCRIPT or random.random() < script_kept
    ]
    return Prompt(tuple(whole.ids[i] for i in kept), tuple(whole.positions[i] for i in kept))


def main(data: Path, work: Path) -> None:
    torch.manual_seed(0)
    rows = labelled(data)
    texts = tokenizer(list(rows.text)).input_ids
    targets = torch.tensor(
        [[row.strength * (row.emotion == name) for name in EMOTIONS] for row in rows.itertuples()]
    )
    shares = rows.share.cumsum().tolist()
    for block in backbone.layers:
        for name in ADAPTED:
            block.set_submodule(name, Adapter(block.get_submodule(name)))
    readout = nn.Linear(WIDTH, len(EMOTIONS))
    nn.init.zeros_(readout.weight)

    def summaries(groups: list[list[int]], script_kept: float) -> Tensor:
        ids, positions = padded([passage([texts[row] for row in group], script_kept) for group in groups])
        return nn.functional.rms_norm(read(ids, positions)[ids == END_OF_TEXT], [WIDTH])

    with torch.no_grad():
        centre = summaries([[row] for row in range(0, len(rows), len(rows) // 64)], 0).mean(0)

    def losses(step: int) -> dict[str, Tensor]:
        count, length, script_kept = random.choices(
            [(32, 1, 0.0), (8, 3, 0.1), (3, 8, 0.1), (4, 3, 1.0), (1, 10, 1.0)], [55, 22, 8, 10, 5]
        )[0]
        pool = random.choices(range(len(rows)), cum_weights=shares, k=6 * count * length)
        groups = [pool[start : start + length] for start in range(0, len(pool), length)]
        groups.sort(key=lambda group: sum(len(texts[row]) for row in group))
        groups = groups[count * random.randrange(6) :][:count]
        errors = (
            readout(summaries(groups, script_kept) - centre)
            - targets[[row for group in groups for row in group]]
        )
        return {"emotion": errors.square().sum(1).mean()}

    train(nn.ModuleList([backbone, readout]), losses, STEPS, 2e-3, work / "reading.pt")
    spreading = spreader(readout.weight, readout(-centre))
    weights = {f"{READING_BLOCKS}.{name}": matrix for name, matrix in spreading.items()}
    for name, module in backbone.layers.named_modules():
        if isinstance(module, Adapter):
            weights |= {f"{name}.a": module.a, f"{name}.b": 4 * module.b}
    save_file({name: w.detach().contiguous() for name, w in weights.items()}, work / "reading.safetensors")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
