"""Loading a causal LM from safetensors shards with no more memory than its weights take.

`from_pretrained` keeps all shards mapped while it converts them, which for Orpheus's float32 files makes a
peak of over three times the bfloat16 model.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

_HEAD = "lm_head.weight"
_STRIP_ROWS = 8192


@torch.no_grad()
def load_causal_lm(folder: Path, device: torch.device, dtype: torch.dtype) -> Any:
    """The stock transformers model. Raises ValueError if a weight is missing or has another shape."""
    from transformers import AutoConfig, AutoModelForCausalLM
    from transformers.initialization import no_init_weights

    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    with no_init_weights(), device:
        lm = AutoModelForCausalLM.from_config(config, dtype=dtype, trust_remote_code=False)
    stored: dict[str, tuple[Path, tuple[int, ...]]] = {}
    for path in folder.glob("model*.safetensors"):
        with safe_open(path, "pt") as file:
            stored |= {name: (path, tuple(file.get_slice(name).get_shape())) for name in file.keys()}  # noqa: SIM118

    def strips(name: str, weight: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Some rows of `weight`, and the same rows as stored. Closing the file lets go of its pages."""
        if name not in stored or stored[name][1] != weight.shape:
            raise ValueError(f"no {name} of shape {tuple(weight.shape)}")
        for start in range(0, len(weight), _STRIP_ROWS):
            rows = slice(start, min(start + _STRIP_ROWS, len(weight)))
            with safe_open(stored[name][0], "pt") as file:
                yield weight[rows], file.get_slice(name)[rows]

    def fill(name: str, weight: Tensor) -> None:
        for ours, theirs in strips(name, weight):
            ours.copy_(theirs)

    for name, weight in lm.model.named_parameters("model"):
        fill(name, weight)
    # A tied head may be stored a second time. As in transformers, it stays apart only if the copy differs.
    embedding = lm.model.embed_tokens.weight
    if config.tie_word_embeddings and (
        _HEAD not in stored or all(ours.equal(theirs.to(ours)) for ours, theirs in strips(_HEAD, embedding))
    ):
        lm.lm_head.weight = embedding
    else:
        lm.lm_head.weight = torch.nn.Parameter(torch.empty_like(embedding))
        fill(_HEAD, lm.lm_head.weight)
    return lm.eval().requires_grad_(False)
