"""Time llama.cpp's server with a control vector, on the work and the random bfloat16 weights of decode.py.

It has one control vector for all rows. `llama-server` must be on PATH, and 7 GB free in the temporary folder.
Use a build for your CPU: conda-forge's has no AVX, and is several times slower.
"""

import argparse
import json
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import gguf
import torch
from decode import LAYER, SAMPLING, WIDTH, random_orpheus

from interp.models.push import Push
from interp.steering.export import export_gguf


def write_model(lm: Any, path: Path) -> None:
    config, writer = lm.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(4096)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    words = [f"w{n}" for n in range(259, config.vocab_size)]
    writer.add_tokenizer_model("llama")
    writer.add_token_list(["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *words])
    writer.add_token_types([2, 3, 3, *[6] * 256, *[1] * len(words)])
    lm.lm_head.weight[:259] = 0  # the server fails on a reply that holds stray bytes
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in lm.named_parameters():
        if weight.ndim == 1:
            values, kind = weight.float().numpy(), None
        else:
            values, kind = weight.view(torch.uint8).numpy(), gguf.GGMLQuantizationType.BF16
        writer.add_tensor(names.get_name(name, (".weight",)), values, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def ask(url: str, body: object = None) -> Any:
    request = Request(url, body and json.dumps(body).encode(), {"Content-Type": "application/json"})
    with build_opener(ProxyHandler({})).open(request) as answer:
        return json.load(answer)


def rate(folder: Path, rows: int, context: int, tokens: int) -> float:
    """Tokens a second, by the server's own clock. The rows complete one prompt, which is read once."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = (
        f"-m model.gguf --control-vector push.gguf --host 127.0.0.1 --port {port} -np {rows} -c {512 * rows}"
    )
    words = ["llama-server", *options.split(), "-t", str(torch.get_num_threads()), "--cache-ram", "0"]
    body = {
        "prompt": torch.randint(300, 128_000, (context,)).tolist(),
        "n_predict": tokens + 1,
        "n_cmpl": rows,
    }
    body |= {
        "temperature": SAMPLING.temperature,
        "top_p": SAMPLING.top_p,
        "top_k": SAMPLING.top_k,
        "min_p": 0,
    }
    body |= {"repeat_penalty": SAMPLING.repetition_penalty, "repeat_last_n": 512, "ignore_eos": True}
    with subprocess.Popen(words, cwd=folder, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                try:
                    ask(f"http://127.0.0.1:{port}/health")
                    break
                except OSError:
                    time.sleep(1)
            answers = ask(f"http://127.0.0.1:{port}/completion", body)
        finally:
            server.terminate()
    each = answers if isinstance(answers, list) else [answers]
    assert [answer["timings"]["predicted_n"] for answer in each] == [tokens + 1] * rows
    return rows * tokens * 1000 / median(answer["timings"]["predicted_ms"] for answer in each)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 64])
    parser.add_argument("--context", type=int, default=248, help="prompt tokens")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    torch.manual_seed(0)
    build = subprocess.run(["llama-server", "--version"], capture_output=True, text=True, check=True)
    with tempfile.TemporaryDirectory() as name:
        write_model(random_orpheus(torch.device("cpu")), Path(name, "model.gguf"))
        export_gguf(Push({LAYER: 0.1 * torch.randn(WIDTH)}), Path(name, "push.gguf"))
        rows = [{"rows": n, "rate": rate(Path(name), n, options.context, 7)} for n in options.batches]
    meta = {"build": (build.stdout + build.stderr).strip(), "dtype": "bfloat16", "unit": "tokens/s"}
    plain = [meta["build"], *("{rows:3} rows: {rate:.2f} tokens/s".format(**row) for row in rows)]
    print(json.dumps({"meta": meta, "rows": rows}) if options.json else "\n".join(plain))


if __name__ == "__main__":
    main()
