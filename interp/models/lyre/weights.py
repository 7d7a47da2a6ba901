"""Lyre as a stock Llama: SmolLM2's embeddings and first blocks, and the bundled file for the rest."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from interp.files import ASSETS
from interp.models.lyre.tokens import LAYOUT

FILE = ASSETS / "lyre.safetensors"


@torch.no_grad()
def assemble(backbone: Path) -> Any:
    """A block with adapters (`.a`, `.b`) is SmolLM2's. Any other is the file's, padded with zeros."""
    from transformers import LlamaConfig, LlamaForCausalLM
    from transformers.initialization import no_init_weights

    config = LlamaConfig.from_pretrained(
        backbone, vocab_size=LAYOUT.bounds[-1], tie_word_embeddings=False, eos_token_id=LAYOUT.stop
    )
    with no_init_weights():
        lm = LlamaForCausalLM(config)
    base = load_file(backbone / "model.safetensors")
    own = {name: weight.float() for name, weight in load_file(FILE).items()}

    for index, block in enumerate(lm.model.layers):
        for part, weight in block.named_parameters():
            name = f"{index}.{part}"
            if f"{index}.mlp.down_proj.a" in own:
                weight.copy_(base[f"model.layers.{name}"])
                if (adapter := name.removesuffix("weight")) + "a" in own:
                    weight.addmm_(own[adapter + "b"], own[adapter + "a"])
            elif weight.ndim == 2:
                rows, columns = own[name].shape if name in own else (0, 0)
                weight.zero_()[:rows, :columns] = own.get(name, 0)
    lm.model.embed_tokens.weight.copy_(torch.cat([base["model.embed_tokens.weight"], own["embeddings"]]))
    lm.lm_head.weight[: LAYOUT.stop] = own["head"][0]
    lm.lm_head.weight[LAYOUT.stop :] = own["head"][1:]
    return lm.eval().requires_grad_(False)
