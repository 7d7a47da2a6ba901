"""Orpheus and SNAC checkpoints in their real on-disk format, with random weights.

`python tests/checkpoints.py FOLDER` writes them at full size (15 GB).
"""

import json
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from snac import SNAC
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import LlamaConfig, LlamaForCausalLM

ORPHEUS = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "num_hidden_layers": 28,
    "hidden_size": 3072,
    "intermediate_size": 8192,
    "num_attention_heads": 24,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "vocab_size": 156940,
    "rms_norm_eps": 1e-5,
    "max_position_embeddings": 131072,
    "rope_theta": 500000.0,
    "rope_scaling": {
        "rope_type": "llama3",
        "factor": 32.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 8192,
    },
    "tie_word_embeddings": True,
    "bos_token_id": 128000,
    "eos_token_id": 128009,
    "torch_dtype": "float32",
}
SNAC_24KHZ = {
    "sampling_rate": 24000,
    "encoder_dim": 48,
    "encoder_rates": [2, 4, 8, 8],
    "decoder_dim": 1024,
    "decoder_rates": [8, 8, 4, 2],
    "attn_window_size": None,
    "codebook_size": 4096,
    "codebook_dim": 8,
    "vq_strides": [4, 2, 1],
    "noise": True,
    "depthwise": True,
}
TINY = {"num_hidden_layers": 4, "hidden_size": 64, "intermediate_size": 128}
TINY |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}


def write_orpheus(folder, tiny=True, seed=0):
    """Four float32 shards that hold the tied head twice, as the hub's do, with the codec in `snac/`."""
    (folder / "snac").mkdir(parents=True)
    config = ORPHEUS | (TINY if tiny else {})
    (folder / "config.json").write_text(json.dumps(config))
    with torch.device("meta"):
        shapes = {
            name: w.shape
            for name, w in LlamaForCausalLM(LlamaConfig.from_pretrained(folder)).state_dict().items()
        }

    def weight(name):
        shape = shapes[name]
        tied = name.replace("lm_head", "model.embed_tokens")
        values = torch.randn(
            shape, generator=torch.Generator().manual_seed(seed * 1000 + list(shapes).index(tied))
        )
        if len(shape) == 1:
            return 1 + values / 10
        if "embed" in tied:
            values[128258] *= 2.5  # so that some clips stop by themselves
        return values.div_(shape[1] ** 0.5)

    names, index = list(shapes), {}
    middle = len(names) // 2
    for number, part in enumerate([names[:1], names[1:middle], names[middle:-1], names[-1:]], 1):
        file = f"model-{number:05}-of-00004.safetensors"
        save_file({name: weight(name) for name in part}, folder / file, {"format": "pt"})
        index |= dict.fromkeys(part, file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": index}))
    tokenizer().save(str(folder / "tokenizer.json"))
    roles = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": "<|begin_of_text|>",
        "eos_token": "<|eot_id|>",
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(roles))

    codec = SNAC_24KHZ | ({"encoder_dim": 2, "decoder_dim": 32} if tiny else {})
    (folder / "snac" / "config.json").write_text(json.dumps(codec))
    torch.manual_seed(seed)
    torch.save(SNAC(**codec).state_dict(), folder / "snac" / "pytorch_model.bin")
    return folder


def tokenizer():
    """Llama 3's byte tokens and added tokens at their real ids, and the one merge that `tara:` needs."""
    vocabulary = sorted(pre_tokenizers.ByteLevel.alphabet()) + [f"unused{n}" for n in range(256, 128000)]
    vocabulary[277], vocabulary[5169] = "ar", "ara"
    made = Tokenizer(models.BPE({token: n for n, token in enumerate(vocabulary)}, [("a", "r"), ("ar", "a")]))
    made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    special = [f"<|reserved_special_token_{n}|>" for n in range(256)]
    special[0], special[9] = "<|begin_of_text|>", "<|eot_id|>"
    made.add_special_tokens(special)
    made.add_tokens([f"<custom_token_{n}>" for n in range(28683)])
    made.post_processor = processors.TemplateProcessing(
        "<|begin_of_text|> $A", special_tokens=[(special[0], 128000)]
    )
    return made


if __name__ == "__main__":
    write_orpheus(Path(sys.argv[1]), tiny=False)
