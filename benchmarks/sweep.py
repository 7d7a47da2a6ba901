"""Time a Lyre sweep beside a plain loop over transformers, the codec, the judge and Whisper.

Both sides start with the models loaded and the direction found, and make the same conditions for the same
sentences. The plain loop is given the frame grammar, so that its clips are as long. Ours also writes its run
folder and report.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable

import torch
from faster_whisper import WhisperModel

import interp
from interp.evaluators.judges import load_judge
from interp.evaluators.words import load_recogniser
from interp.models.decode import Generation
from interp.models.push import Push
from interp.models.speaker import Speaker
from interp.speech.audio import RATE, resample
from interp.speech.clip import Clip
from interp.speech.prosody import prosody
from interp.steering.doses import Dose
from interp.steering.finding import reference_clips
from interp.steering.sentences import bundled
from interp.steering.targets import Target
from interp.studies.dosing.plan import CONTROLS, plan

LAYER = 18


def plain_clip(speaker: Speaker, text: str, push: Push | None) -> Clip:
    prompt, layout, sampling = speaker.prompt(text), speaker.layout, speaker.sampling

    def add(_: object, __: object, output: torch.Tensor) -> None:
        if push:
            output[:, -1] += push.vectors[LAYER]

    with speaker.blocks[LAYER - 1].register_forward_hook(add):
        output = speaker.lm.generate(
            **speaker.inputs(prompt),
            do_sample=True,
            temperature=sampling.temperature,
            top_p=sampling.top_p,
            top_k=sampling.top_k,
            max_new_tokens=speaker.request(text, None, 0).cap * layout.size,
            eos_token_id=layout.stop,
            prefix_allowed_tokens_fn=lambda _, ids: layout.allowed(
                (len(ids) - len(prompt.ids)) % layout.size
            ),
        )
    return speaker.clip(
        Generation(tuple(output[0, len(prompt.ids) :].tolist()), "end"), text, speaker.voices[0], 0
    )


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=int, default=4)
    parser.add_argument("--scales", type=float, nargs="+", default=[0.25])
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    speaker, texts = interp.load("lyre", "cpu"), bundled("test")[: options.sentences]
    judge, recogniser = load_judge(None, "cpu"), load_recogniser(None, "cpu")
    whisper: WhisperModel = recogniser.model
    doses = [Dose((LAYER,), (scale,)) for scale in options.scales]
    takes = plan(
        [Target("sad", speaker, speaker.sampling)], doses, texts, speaker.voices, [0], CONTROLS, False
    )
    pushes = [take.push() for take in takes]
    reference = reference_clips(speaker, speaker.voices[0])
    speaker.speak("Ready.")

    def plain() -> None:
        for take, push in zip(takes, pushes, strict=True):
            clip = plain_clip(speaker, take.text, push)
            judge.score([clip], reference)
            prosody(clip)
            audio = resample(clip.audio, clip.rate, RATE)
            segments, _ = whisper.transcribe(audio, language="en", beam_size=1, temperature=0)
            recogniser.word_error(take.text, " ".join(segment.text for segment in segments))

    with tempfile.TemporaryDirectory() as out:
        fast = seconds(lambda: interp.sweep(speaker, "sad", LAYER, options.scales, texts=texts, out=out))
    slow = seconds(plain)
    row = {"clips": len(takes), "interp": fast, "plain": slow, "ratio": slow / fast}
    if options.json:
        print(
            json.dumps(
                {"meta": speaker.meta | {"unit": "s", "threads": torch.get_num_threads()}, "rows": [row]}
            )
        )
    else:
        print("{clips} clips: {interp:.1f} s against {plain:.1f} s, {ratio:.2f} times".format(**row))


if __name__ == "__main__":
    main()
