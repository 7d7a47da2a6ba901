"""Check the decode loop against transformers, and time it beside its peers, at Orpheus's shape in bfloat16.

It needs only torch and transformers, and runs from a checkout on a CPU or a GPU. nnsight is timed if it is
installed. All sides share the random weights, the prompt, the sampling settings and a different push for each
row. Each reads the prompt once, before its clock starts.
"""

import argparse
import copy
import json
import resource
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
import transformers
from transformers.initialization import no_init_weights

sys.path.insert(0, str(Path(__file__).parents[1]))

from interp.models import decode, parity
from interp.models.cache import paged
from interp.models.devices import pick_device
from interp.models.graphs import Graphs
from interp.models.layout import Layout, Prompt
from interp.models.push import Push
from interp.models.sampling import Sampling

LAYER, WIDTH, SAMPLING = 18, 3072, Sampling()
LAYOUT = Layout(first=128_266, bands=(4096,) * 7, stop=128_258)
CACHE_BYTES = 28 * 2 * 8 * 128 * 2  # of one token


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


class Bench:
    """Each way of decoding takes a number of frames for each row, and returns the seconds of each step."""

    def __init__(self, lm: Any, context: int) -> None:
        self.lm, self.ticks = lm, []
        self.prompt = Prompt(tuple(torch.randint(128_000, (context,)).tolist()), tuple(range(context)))
        self.vectors = (0.1 * torch.randn(256, WIDTH)).to(lm.device, lm.dtype)
        self.read_prompt: Any = None

    def tick(self, *_: object) -> None:
        if self.lm.device.type == "cuda":
            torch.cuda.synchronize(self.lm.device)
        self.ticks.append(time.perf_counter())

    def timed(self, work: Callable[[], object]) -> np.ndarray:
        self.ticks = []
        work()
        self.tick()
        return np.diff(self.ticks)

    def ours(self, frames: list[int], steered: bool = True) -> np.ndarray:
        requests = [
            decode.Request(
                self.prompt, row, count, count, Push({LAYER: self.vectors[row]}) if steered else None
            )
            for row, count in enumerate(frames)
        ]
        tick = self.tick

        class Ticking(Graphs):
            def run(self, function: Callable[..., None], *sizes: int) -> None:
                if function.__name__ == "read":
                    tick()
                super().run(function, *sizes)

        def work() -> None:
            made = dict(decode.generate(self.lm, LAYOUT, requests, SAMPLING, batch_size=len(frames)))
            assert [len(made[row].tokens) // LAYOUT.size for row in range(len(frames))] == frames

        with patch.object(decode, "Graphs", Ticking):
            return self.timed(work)

    def hooked(self, frames: list[int]) -> np.ndarray:
        def add(_: object, __: object, output: torch.Tensor) -> None:
            output[:, -1] += self.vectors[: len(frames)]

        options = self._stock_options(frames)
        with self.lm.model.layers[LAYER - 1].register_forward_hook(add), self._ticking():
            return self.timed(lambda: self.lm.generate(**options))

    def nnsight(self, frames: list[int]) -> np.ndarray:
        from interp.models.tracing import traced

        options, wrapped, vectors = self._stock_options(frames), traced(self.lm), self.vectors[: len(frames)]

        def work() -> None:
            with wrapped.trace(fn=self.lm.generate, **options) as tracer:
                for _ in tracer.iter[: options["max_new_tokens"]]:
                    wrapped.model.layers[LAYER - 1].output[:, -1] += vectors

        with self._ticking():
            return self.timed(work)

    def _ticking(self) -> Any:
        return self.lm.model.embed_tokens.register_forward_pre_hook(self.tick)

    @torch.no_grad()
    def _stock_options(self, frames: list[int]) -> dict[str, Any]:
        ids = torch.tensor([self.prompt.ids], device=self.lm.device).repeat(len(frames), 1)
        if self.read_prompt is None:
            self.read_prompt = transformers.DynamicCache(config=self.lm.config)
            self.lm.model(ids[:1, :-1], cache=self.read_prompt, use_cache=True)
        cache = copy.deepcopy(self.read_prompt)
        cache.batch_repeat_interleave(len(frames))
        ends = ids.shape[1] + LAYOUT.size * torch.tensor(frames, device=ids.device)
        names = ("temperature", "top_p", "top_k", "repetition_penalty")
        return {name: getattr(SAMPLING, name) for name in names} | {
            "inputs": ids,
            "attention_mask": torch.ones_like(ids),
            "cache": cache,
            "do_sample": True,
            "max_new_tokens": max(frames) * LAYOUT.size,
            "stopping_criteria": [lambda made, *_, **__: ends <= made.shape[1]],
            "eos_token_id": LAYOUT.stop,
            "pad_token_id": 128_263,
        }


def memory(lm: Any, tokens: int) -> dict[str, float]:
    """In GB: the peak so far, and what it holds beyond the weights and a cache of `tokens`."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    if lm.device.type == "cuda":
        peak = torch.cuda.max_memory_allocated(lm.device)
    weights, cache = sum(weight.nbytes for weight in lm.parameters()), CACHE_BYTES * tokens
    sizes = {"peak": peak, "weights": weights, "cache": cache, "other": peak - weights - cache}
    return {name: round(size / 1e9, 2) for name, size in sizes.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, nargs="+", help="default: 1 and 64; on a GPU, 1 and 256")
    parser.add_argument("--context", type=int, default=248, help="prompt tokens")
    parser.add_argument("--frames", type=int, help="frames of seven tokens to time; default: 1, on a GPU 8")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--device")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    torch.manual_seed(0)
    device = pick_device(options.device)
    on_gpu = device.type == "cuda"
    batches, frames = options.batches or [1, 256 if on_gpu else 64], options.frames or (8 if on_gpu else 1)
    lm, rows, most = random_orpheus(device), [], max(batches)
    bench, mixed = Bench(lm, options.context), [frames * (1 + row % 3) for row in range(most)]

    def report(way: str, lengths: list[int], steps: np.ndarray) -> None:
        """Equal rows are rated by their median step, and mixed ones by all of their work."""
        equal = len(set(lengths)) == 1
        rate = len(lengths) / np.median(steps) if equal else LAYOUT.size * sum(lengths) / steps.sum()
        rows.append(
            {"way": way, "rows": len(lengths), "lengths": "equal" if equal else "mixed", "rate": rate}
        )
        print("{way:>22}, {rows:3} rows, {lengths}: {rate:.2f} tokens/s".format(**rows[-1]), file=sys.stderr)

    for batch in batches:
        report("interp", [frames] * batch, bench.ours([frames] * batch))
    on, off = zip(
        *([bench.ours([frames] * most, each) for each in (True, False)] for _ in range(2)), strict=True
    )
    report("interp, steering on", [frames] * most, np.concatenate(on))
    report("interp, steering off", [frames] * most, np.concatenate(off))
    report("interp", mixed, bench.ours(mixed))
    used = memory(lm, most * paged(options.context + LAYOUT.size * max(mixed)))

    short = Prompt(bench.prompt.ids[:24], bench.prompt.positions[:24])
    gap = parity.compare(lm, LAYOUT, short, 2, Push({LAYER: bench.vectors[0]})).gap
    print(f"Memory in GB: {used}\nLogits differ by {gap:.4f} of their spread.", file=sys.stderr)
    if not gap < parity.TOLERANCE[lm.dtype]:
        sys.exit("The loop's logits are not those of transformers.")

    if not options.no_peers:
        for lengths in (*([frames] * batch for batch in batches), mixed):
            report("transformers", lengths, bench.hooked(lengths))
        for batch in batches if find_spec("nnsight") else ():
            report("nnsight", [frames] * batch, bench.nnsight([frames] * batch))
    if options.json:
        meta = {"model": "random weights in Orpheus's shape", "dtype": "bfloat16", "unit": "tokens/s"}
        meta |= {"device": torch.cuda.get_device_name(device) if on_gpu else "cpu"}
        meta |= {"threads": torch.get_num_threads(), "context": options.context, "memory": used, "gap": gap}
        meta |= {"torch": torch.__version__, "transformers": transformers.__version__}
        print(json.dumps({"meta": meta, "rows": rows}))


if __name__ == "__main__":
    main()
