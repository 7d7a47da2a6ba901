"""Time the decode loop beside transformers' `generate` with a hook, at Orpheus's full shape in bfloat16.

The weights are random, and both sides share them, the prompts, the pushes and the sampling settings. Each row
has its own push. Rates are for decode steps alone: the clock starts after each side's first token.
"""

import argparse
import json
import platform
import time
from statistics import median
from typing import Any

import torch
import transformers
from transformers.initialization import no_init_weights

from interp.models.decode import Request, generate
from interp.models.devices import pick_device
from interp.models.layout import Prompt
from interp.models.orpheus import Orpheus
from interp.models.push import Push
from interp.models.sampling import Sampling

LAYER, WIDTH, LAYOUT, SAMPLING = 18, 3072, Orpheus.layout, Sampling()


def random_orpheus(device: torch.device) -> Any:
    rope = {"rope_type": "llama3", "rope_theta": 500_000.0, "factor": 32.0}
    rope |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 8192}
    config = transformers.LlamaConfig(
        vocab_size=156_940,
        hidden_size=WIDTH,
        intermediate_size=8192,
        num_hidden_layers=28,
        num_attention_heads=24,
        num_key_value_heads=8,
        max_position_embeddings=131_072,
        rope_parameters=rope,
        tie_word_embeddings=True,
    )
    with no_init_weights(), device:
        lm = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    lm.requires_grad_(False).tie_weights()
    pool = (0.02 * torch.randn(2**24 + 1)).to(device, torch.bfloat16)
    for weight in lm.parameters():
        if weight.ndim == 2:
            for part in weight.view(-1).split(len(pool)):
                part.copy_(pool[: len(part)])
    lm.lm_head.weight[LAYOUT.stop] = 0  # no row stops early
    return lm.eval()


class StepClock:
    """Times steps by the final norm, which both loops call once for each token that they choose."""

    def __init__(self, lm: Any) -> None:
        self.ticks: list[float] = []
        self.hook = lm.model.norm.register_forward_hook(self._tick)

    def _tick(self, _: object, __: object, output: torch.Tensor) -> None:
        if output.is_cuda:
            torch.cuda.synchronize()
        self.ticks.append(time.perf_counter())

    def seconds_a_step(self) -> float:
        self.hook.remove()
        return median(after - before for before, after in zip(self.ticks, self.ticks[1:], strict=False))


def ours(lm: Any, prompt: list[int], vectors: torch.Tensor, frames: int) -> float:
    shared = Prompt(tuple(prompt), tuple(range(len(prompt))))
    requests = [
        Request(shared, seed, frames, frames, Push({LAYER: vector})) for seed, vector in enumerate(vectors)
    ]
    clock = StepClock(lm)
    made = list(generate(lm, LAYOUT, requests, SAMPLING, batch_size=len(requests)))
    assert all(len(generation.tokens) == frames * LAYOUT.size for _, generation in made)
    return clock.seconds_a_step()


@torch.inference_mode()
def stock(lm: Any, prompt: list[int], vectors: torch.Tensor, frames: int) -> float:
    def add(_: object, __: object, output: torch.Tensor) -> None:
        output[:, -1] += vectors

    ids = torch.tensor([prompt], device=lm.device).repeat(len(vectors), 1)
    cache = transformers.DynamicCache(config=lm.config)
    lm.model(ids[:1, :-1], cache=cache, use_cache=True)  # the shared prompt is read once here too
    cache.batch_repeat_interleave(len(vectors))
    clock = StepClock(lm)
    with lm.model.layers[LAYER - 1].register_forward_hook(add):
        lm.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            cache=cache,
            do_sample=True,
            temperature=SAMPLING.temperature,
            top_p=SAMPLING.top_p,
            top_k=SAMPLING.top_k,
            repetition_penalty=SAMPLING.repetition_penalty,
            max_new_tokens=frames * LAYOUT.size,
            eos_token_id=LAYOUT.stop,
            pad_token_id=128_263,
        )
    return clock.seconds_a_step()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 16, 64])
    parser.add_argument("--context", type=int, default=248, help="prompt tokens")
    parser.add_argument("--frames", type=int, default=1, help="frames of seven tokens to time")
    parser.add_argument("--device")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    torch.manual_seed(0)
    device = pick_device(options.device)
    lm, prompt, rows = random_orpheus(device), torch.randint(128_000, (options.context,)).tolist(), []
    for batch in options.batches:
        vectors = (0.1 * torch.randn(batch, WIDTH)).to(device, torch.bfloat16)
        fast, slow = (batch / loop(lm, prompt, vectors, options.frames) for loop in (ours, stock))
        rows.append({"batch": batch, "interp": fast, "transformers": slow, "ratio": fast / slow})
        if not options.json:
            print(
                f"{batch:3} rows: {fast:.1f} tokens/s against {slow:.1f}, {fast / slow:.2f} times", flush=True
            )
    if options.json:
        meta = {"model": "random weights in Orpheus's shape", "dtype": "bfloat16", "unit": "tokens/s"}
        meta |= {"device": str(device), "machine": platform.machine(), "threads": torch.get_num_threads()}
        meta |= {
            "context": options.context,
            "torch": torch.__version__,
            "transformers": transformers.__version__,
        }
        print(json.dumps({"meta": meta, "rows": rows}))


if __name__ == "__main__":
    main()
