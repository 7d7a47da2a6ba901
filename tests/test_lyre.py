"""Real speech, through Lyre, the bundled judge and Whisper."""

import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile

import interp
from interp.models.lyre import kokoro
from interp.models.lyre.tokens import LAYOUT, SYMBOLS, Melody, spell
from interp.speech.pronounce import pronounce
from interp.speech.text import split_sentences, spoken_words
from interp.steering.sentences import bundled


def melody(lyre, text):
    ((_, made),) = lyre.generate([lyre.request(text, None, 0)])
    assert made.stop == "end"
    return Melody.from_codes(LAYOUT.frames(made.tokens).codes)


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("Dr. Zoë’s 3rd <sigh> café", "doctor zoe's third cafe"),
        ("$12.50, 4% & -2.05", "twelve dollars fifty cents four percent and minus two point zero five"),
        (
            "1984 2007 1,200 007",
            "nineteen eighty four two thousand seven one thousand two hundred zero zero seven",
        ),
        ("at 9:05 or 10:00 🙂", "at nine oh five or ten o'clock"),
    ],
)
def test_text_as_it_is_said(written, said):
    assert spoken_words(written) == said.split()


def test_sentences_and_pronunciation():
    assert split_sentences('Mr. J. Lee left. "Why?" she asked. Go!') == [
        "Mr. J. Lee left.",
        '"Why?" she asked.',
        "Go!",
    ]
    assert pronounce("banana") == ("B", "AH0", "N", "AE1", "N", "AH0")
    assert pronounce("blick's") == ("B", "L", "IH1", "K", "S")
    assert pronounce("zorf") == ("Z", "AO1", "R", "F")
    assert pronounce("xq") == ("EH1", "K", "S", "K", "Y", "UW1")


def test_the_main_job(command, tmp_path):
    (tmp_path / "texts.txt").write_text("\n".join(bundled("test")[:6]))
    words = "steer", "--emotion", "sad", "--layer", 18, "--scale", 0.25, "--device", "cpu"
    words += "--text-file", tmp_path / "texts.txt", "--out", tmp_path / "run"
    status, out, _ = command(*words)
    assert status == 0
    assert out.startswith("Model: lyre")
    assert "scale 0.25: steered" in out

    baseline, steered, random = json.loads(command(*words, "--json")[1])["rows"]
    assert steered["shift"] >= 0.2 > random["shift"]
    assert max(baseline["wer"], steered["wer"]) <= 0.1
    assert steered["rate_change_high"] < 0
    assert steered["pitch_range_change"] < 0
    assert [soundfile.info(path).duration > 1 for path in tmp_path.glob("run/audio/*/*.wav")] == [True] * 18


def test_narrates_half_a_minute_in_one_go(lyre):
    sentences = bundled("test") + bundled("flat")[:3]
    said = melody(lyre, " ".join(sentences))
    assert said.symbols.tolist() == [symbol for sentence in sentences for symbol in spell(sentence)]
    assert 30 < said.duration.sum() * 0.025 < 45


def test_emotion_follows_the_words_sentence_by_sentence(lyre):
    flat, sad, fear = bundled("test")[0], bundled("sad")[4], bundled("fear")[0]
    said = melody(lyre, " ".join([flat, sad, flat, fear, flat]))
    ends = np.flatnonzero(said.symbols == SYMBOLS.index("."))[:-1] + 1
    pace = [np.median(part) for part in np.split(said.duration, ends)]
    pitch = [np.nanmedian(part) for part in np.split(said.pitch, ends)]
    assert pace[1] > 1.15 * max(pace[::2])
    assert pitch[3] > 3 + max(pitch[::2])


def test_a_recording_comes_back_through_the_codec(lyre, speech):
    tokens, times = lyre.encode(speech[0])
    assert LAYOUT.frames(tokens).codes[:, 0].tolist() == spell(speech[0].text)
    assert np.median(np.abs(times - lyre.times(speech[0].tokens))) < 0.05
    assert "<audio" in speech._repr_html_()


def test_speak_and_direction_alone(command, tmp_path):
    file = tmp_path / "sad.safetensors"
    assert command("direction", "--emotion", "sadness", "--out", file, "--model", "lyre")[0] == 0
    assert interp.Direction.load(file).meta.keys() >= {"model", "revision", "voice", "source"}
    words = "speak", "Good night.", "--model", "lyre", "--out", tmp_path / "clips", "--json"
    plain, sad = (json.loads(command(*words, *more)[1])["rows"][0] for more in ([], ["--emotion", file]))
    assert sad["seconds"] > plain["seconds"]
    assert sorted(path.name for path in (tmp_path / "clips").iterdir()) == ["001.wav", "002.wav"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["steer", "--emotion", "bored"], "no sentences for 'bored'"),
        (["steer", "--emotion", "neutral"], "away from flat speech"),
        (["steer", "--emotion", "surprise"], "--judge odyssey"),
        (["steer", "--layer", "31"], "0 to 30"),
        (["steer", "--scale", "nan"], "must be a number"),
        (["steer", "--voice", "tara"], "no voice 'tara'"),
        (["steer", "--top-p", "0"], "top-p must be"),
        (["steer", "--text", "🙂"], "nothing that Lyre can say"),
        (["steer", "--text-file", "missing.txt"], "missing.txt"),
        (
            ["sweep", "--layers", "0-30", "--scales", ",".join(map(str, range(99))), "--seeds", "0,1"],
            "This grid has",
        ),
        (["speak"], "nothing to speak"),
    ],
)
def test_a_mistake_gets_one_sentence_before_any_weights_load(command, monkeypatch, tmp_path, words, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr("interp.models.lyre.weights.assemble")
    status, _, err = command(*words, "--model", "lyre")
    assert (status, err.count("\n")) == (2, 1)
    assert message in err
    assert not list(tmp_path.iterdir())


def test_help_loads_no_heavy_library():
    code = "import sys, interp.cli; print(sorted({'torch', 'numpy', 'pandas'} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_the_vocoder_gives_the_sound_of_kokoro_s_own_graph(lyre, speech):
    codec, melody = lyre._codec, Melody.from_codes(lyre.layout.frames(speech[2].tokens).codes)
    (stock,) = codec.part([*kokoro.TEXT, *kokoro.CUT], ["waveform"]).run(None, codec.feed(melody))
    assert np.abs(stock).max() > 0.1
    np.testing.assert_allclose(speech[2].audio, stock[0], atol=1e-4)
