from dataclasses import replace

import numpy as np
import pytest

from interp import Clip, InterpError
from interp.evaluators.words import load_recogniser
from interp.speech.audio import resample


@pytest.fixture(scope="module")
def recogniser():
    return load_recogniser(None, "cpu")


@pytest.mark.parametrize(
    ("text", "heard", "error"),
    [
        ("I’m sure it's 9 o'clock, <sigh> Mr. Grey.", "I am sure it is nine o'clock Mister Gray", 0),
        (
            "They won't pay $105 in 1984.",
            "They will not pay one hundred and five dollars in nineteen eighty-four",
            0,
        ),
        ("The bus leaves at nine.", "The bus leaves at 10.", 0.2),
        ("Go home.", "Go home go home go home.", 2),
        ("Go home.", "", 1),
    ],
)
def test_only_different_words_count_as_errors(recogniser, text, heard, error):
    assert recogniser.word_error(text, heard) == pytest.approx(error)


def test_speech_is_heard_alike_at_any_rate_level_and_company(recogniser, speech):
    together = recogniser.word_errors(speech)
    assert together["wer"].mean() <= 0.15
    assert recogniser.transcribe(speech[1:2]) == [together["transcript"][1]]
    other = replace(speech[1], audio=resample(speech[1].audio, speech[1].rate, 44_100) * 0.03, rate=44_100)
    assert recogniser.word_errors([other])["wer"][0] == together["wer"][1]


def test_silence_and_noise_say_nothing(recogniser):
    noise = np.random.default_rng(0).normal(0, 0.1, 48_000).astype(np.float32)
    tone = np.sin(np.arange(48_000) / 6).astype(np.float32)
    table = recogniser.word_errors(
        [Clip(x, 16_000, "Thank you.") for x in (noise, tone, noise * 0, noise[:0])]
    )
    assert table["transcript"].tolist() == [""] * 4
    assert table["wer"].tolist() == [1] * 4


def test_looping_speech_scores_above_one(recogniser, speech):
    assert recogniser.word_errors([replace(speech[2], audio=np.tile(speech[2].audio, 3))])["wer"][0] > 1


def test_words_after_thirty_seconds_are_heard(recogniser, speech):
    first, last = speech[:2]
    audio = np.concatenate([first.audio, np.zeros(31 * first.rate, np.float32), last.audio])
    assert recogniser.word_errors([Clip(audio, first.rate, f"{first.text} {last.text}")])["wer"][0] <= 0.15


def test_a_model_that_is_not_whisper_is_refused(tmp_path):
    with pytest.raises(InterpError, match="not a Whisper model"):
        load_recogniser(str(tmp_path), "cpu")
