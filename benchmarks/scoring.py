"""Time the judge and word error on clips of about three seconds, each beside the plain way to do it."""

import argparse
import json
import platform
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.metadata import version

import numpy as np
import torch
from faster_whisper import WhisperModel
from transformers import WhisperFeatureExtractor
from transformers import WhisperModel as StockWhisper

import interp
from interp.evaluators.judge_file import JudgeFile
from interp.evaluators.judges import BUNDLED_FILE, load_judge
from interp.evaluators.sources import all_clips, clip_table
from interp.evaluators.words import CPU_MODEL, converted, load_recogniser
from interp.hub import fetch
from interp.speech.audio import RATE, resample
from interp.speech.clip import Clip

TEXTS = [
    f"{who} {what}"
    for who in ("The new driver", "Our neighbour", "My older brother", "A young woman")
    for what in (
        "left the keys on the kitchen table.",
        "takes the early train every morning.",
        "is painting the fence this weekend.",
        "will bring the boxes in after lunch.",
    )
]


def timed(work: Callable[[Sequence[Clip]], object], clips: Sequence[Clip]) -> tuple[float, object]:
    work(clips[:2])
    start = time.perf_counter()
    result = work(clips)
    return time.perf_counter() - start, result


def plain_encoder() -> Callable[[Sequence[Clip]], object]:
    """The judge's blocks by transformers, in float32, on each clip's own length."""
    stored = JudgeFile.load(BUNDLED_FILE)
    folder = fetch(stored.encoder).folder
    encoder = StockWhisper.from_pretrained(folder, dtype=torch.float32).encoder
    extractor = WhisperFeatureExtractor.from_pretrained(folder)

    @torch.inference_mode()
    def pooled(clip: Clip) -> list[torch.Tensor]:
        mel = extractor(clip.audio, sampling_rate=RATE, padding="longest", return_tensors="pt").input_features
        gelu = torch.nn.functional.gelu
        x = gelu(encoder.conv2(gelu(encoder.conv1(mel)))).transpose(1, 2)
        x = x + encoder.embed_positions.weight[: x.shape[1]]
        return [(x := block(x, None)).mean(1) for block in encoder.layers[: max(stored.layers)]]

    return lambda clips: [pooled(clip) for clip in clips]


def plain_loop() -> Callable[[Sequence[Clip]], object]:
    """faster-whisper a clip at a time: the same model, int8, greedy, with the language given."""
    folder = str(converted(fetch(CPU_MODEL)))
    model = WhisperModel(folder, "cpu", compute_type="int8", cpu_threads=torch.get_num_threads())
    options = {"language": "en", "beam_size": 1, "temperature": 0, "without_timestamps": True}
    return lambda clips: ["".join(s.text for s in model.transcribe(c.audio, **options)[0]) for c in clips]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--manifest", help="clips with text; by default Lyre speaks some")
    parser.add_argument("--clips", type=int, default=len(TEXTS))
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    if options.manifest:
        clips = all_clips(clip_table(options.manifest).head(options.clips))
    else:
        clips = interp.load("lyre", "cpu").speak(TEXTS[: options.clips])
    clips = [replace(clip, audio=resample(clip.audio, clip.rate, RATE), rate=RATE) for clip in clips]
    seconds, recogniser, rows = sum(clip.seconds for clip in clips), load_recogniser(None, "cpu"), []
    for task, ours, plain in (
        ("emotion", load_judge(None, "cpu").score, plain_encoder()),
        ("words", recogniser.transcribe, plain_loop()),
    ):
        (fast, heard), (slow, plain_heard) = timed(ours, clips), timed(plain, clips)
        row = {"task": task, "interp": seconds / fast, "plain": seconds / slow, "ratio": slow / fast}
        if task == "words":
            for name, texts in (("wer", heard), ("plain_wer", plain_heard)):
                row[name] = float(np.mean([*map(recogniser.word_error, (c.text for c in clips), texts)]))
        rows.append(row)
        if not options.json:
            print(f"{task}: {seconds / fast:.1f} times real time against {seconds / slow:.1f}")
    if options.json:
        meta = {"unit": "times real time", "clips": len(clips), "seconds_a_clip": seconds / len(clips)}
        meta |= {"machine": platform.machine(), "threads": torch.get_num_threads()}
        meta |= {name: version(name) for name in ("torch", "transformers", "faster-whisper")}
        print(json.dumps({"meta": meta, "rows": rows}))


if __name__ == "__main__":
    main()
