"""Checks of a speaker's weights, from the prompt to what a listener makes of its speech."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from interp.errors import InterpError
from interp.evaluators.judges import load_judge
from interp.evaluators.words import load_recogniser
from interp.models import orpheus, parity
from interp.models.decode import Generation
from interp.models.speaker import Speaker
from interp.speech.clip import Clip
from interp.steering.sentences import bundled
from interp.studies.checks.line import REPORT, Line, judged

MOST_CUT_OFF = 0.05
MOST_WORD_ERROR = 0.25
STRONG = 0.5
_SENTENCES = 4
_WRONG_MODEL = "Check that these are speaking weights, with the right voice, and download them again."


def lines(speaker: Speaker) -> Iterator[Line]:
    texts, device = bundled("test")[:_SENTENCES], str(speaker.device)
    if isinstance(speaker, orpheus.Orpheus):
        yield _prompt(speaker, texts[0])

    found = parity.compare(speaker.lm, speaker.layout, speaker.prompt(texts[0]), frames=4)
    close = found.gap < parity.TOLERANCE[speaker.dtype]
    yield judged("logits", close, f"differ from the stock model's by {found.gap:.1e} of their spread", REPORT)
    yield judged(
        "grammar",
        found.cut_off < MOST_CUT_OFF,
        f"cuts off {found.cut_off:.2%} of the probability",
        f"The model doesn't expect this prompt or frame layout. {_WRONG_MODEL}",
    )

    clips, recogniser = speaker.speak(texts), load_recogniser(None, device)
    errors, unfinished = recogniser.word_errors(clips).wer, sum(clip.stop != "end" for clip in clips)
    yield judged(
        "words",
        errors.mean() <= MOST_WORD_ERROR and not unfinished,
        f"word error {errors.mean():.2f} on {len(clips)} unsteered sentences; {unfinished} cut off or empty",
        f"Listen with `interp speak`. {_WRONG_MODEL}",
    )

    best = int(errors.argmin())
    again = _round_trip(speaker, clips[best])
    error = np.nan if again is None else recogniser.word_errors([again]).wer[0]
    yield judged(
        "codec",
        error <= MOST_WORD_ERROR,
        f"word error {errors[best]:.2f} before a round trip, and {error:.2f} after",
        "If the words passed, the codec's files are wrong; download them again.",
    )

    judge = load_judge(None, device)
    scores = judge.score(clips)[list(judge.emotions)].drop(columns="neutral").mean().dropna()
    yield judged(
        "judge",
        scores.max() < STRONG,
        f"hears {scores.idxmax()} most, at {scores.max():.2f}" if len(scores) else "hears no speech",
        "Shifts in this voice can mislead; try another --voice or --judge, or `interp judge fit`.",
    )


def _prompt(speaker: orpheus.Orpheus, text: str) -> Line:
    """Against transformers' tokenizer, wrapped as in Orpheus's training."""
    from transformers import AutoTokenizer

    stock = AutoTokenizer.from_pretrained(speaker.folder, trust_remote_code=False)
    expected = (128_259, *stock(f"{speaker.voices[0]}: {text}").input_ids, 128_009, 128_260, 128_261, 128_257)
    ids = speaker.prompt(text).ids
    right = ids == expected and stock("tara:").input_ids == [128_000, 83, 5169, 25]
    found = f"{', '.join(map(str, ids[:5]))} ... {', '.join(map(str, ids[-4:]))}"
    return judged(
        "prompt", right, found, "These are not Llama 3's ids; download the tokenizer's files again."
    )


def _round_trip(speaker: Speaker, clip: Clip) -> Clip | None:
    try:
        tokens = speaker.encode(replace(clip, tokens=()))[0] if len(clip.audio) else ()
    except InterpError:  # such as a sound that doesn't fit its text
        return None
    return speaker.clip(Generation(tokens, "end"), clip.text or "", speaker.voices[0], 0)
