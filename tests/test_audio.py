from types import SimpleNamespace

import av
import numpy as np
import pytest
import soundfile

from interp import Clip, InterpError
from interp.speech.align import align
from interp.speech.audio import read_audio, resample, speech_mask, speech_spans
from interp.speech.prosody import pitch_track, prosody
from interp.speech.text import spoken_words


def voice(hz, rate, seconds=1.0):
    """A buzz with ten harmonics, whose pitch may glide."""
    pitch = np.interp(np.linspace(0, 1, round(seconds * rate)), [0, 1], np.broadcast_to(hz, 2))
    phase = 2 * np.pi * pitch.cumsum() / rate
    return (0.1 * sum(np.sin(k * phase) / k for k in range(1, 11))).astype(np.float32)


def quiet(seconds, rate=16_000):
    return np.zeros(round(seconds * rate), np.float32)


@pytest.mark.parametrize(
    ("name", "subtype", "rate"),
    [
        ("a é.wav", "PCM_U8", 8000),
        ("a.WAV", "PCM_24", 96_000),
        ("a.wav", "PCM_32", 22_050),
        ("a.wav", "FLOAT", 44_100),
        ("a.flac", "PCM_16", 16_000),
        ("a.mp3", "MPEG_LAYER_III", 44_100),
        ("a.ogg", "VORBIS", 24_000),
        ("a.opus", "OPUS", 48_000),
        ("a é.m4a", None, 44_100),
    ],
)
def test_every_format_gives_the_same_mono_sound(tmp_path, name, subtype, rate):
    mono = voice(200, rate)
    stereo = np.stack([1.5 * mono, 0.5 * mono])
    if subtype:
        soundfile.write(tmp_path / name, stereo.T, rate, subtype, format="OGG" if subtype == "OPUS" else None)
    else:
        with av.open(str(tmp_path / name), "w") as file:
            stream = file.add_stream("aac", rate=rate)
            frame = av.AudioFrame.from_ndarray(stereo, format="fltp", layout="stereo")
            frame.sample_rate = rate
            file.mux([*stream.encode(frame), *stream.encode(None)])
    clip = read_audio(tmp_path / name)
    assert (clip.rate, clip.audio.dtype, clip.audio.ndim) == (rate, np.float32, 1)
    assert clip.seconds == pytest.approx(1, abs=0.06)
    assert prosody(clip)["pitch"] == pytest.approx(12, abs=0.05)
    assert prosody(clip)["loudness"] == pytest.approx(10 * np.log10(np.mean(mono**2)), abs=0.7)


def streamed(path, audio, codec, container, **options):
    """Write as into a pipe, so that the header holds no length."""
    with path.open("wb") as file, av.open(SimpleNamespace(write=file.write), "w", format=container) as muxer:
        stream = muxer.add_stream(codec, rate=44_100, layout="mono", options=options)
        for part in np.array_split(audio, len(audio) // 4096):
            frame = av.AudioFrame.from_ndarray(part[None], format="fltp", layout="mono")
            frame.sample_rate = 44_100
            muxer.mux(stream.encode(frame))
        muxer.mux(stream.encode(None))
    return path


@pytest.mark.parametrize(
    ("name", "codec", "container", "options", "tail"),
    [
        ("variable.mp3", "libmp3lame", "mp3", {"flags": "+qscale", "global_quality": "236"}, b""),
        ("lyrics.mp3", "libmp3lame", "mp3", {}, b"LYRICS" * 200),
        ("piped.flac", "flac", "flac", {}, b""),
        ("piped.wav", "pcm_s16le", "wav", {}, b""),
        ("raw.m4a", "aac", "adts", {}, b""),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_with_no_length_in_its_header_is_read_whole(tmp_path, name, codec, container, options, tail):
    hiss = np.random.default_rng(0).normal(0, 0.1, 22_050).astype(np.float32)
    path = streamed(
        tmp_path / name, np.concatenate([hiss, voice(200, 44_100, 2.5)]), codec, container, **options
    )
    path.write_bytes(path.read_bytes() + tail)
    assert read_audio(path).seconds == pytest.approx(3, abs=0.08)


def test_audio_past_the_limit_is_refused_with_or_without_a_header(tmp_path, monkeypatch):
    soundfile.write(tmp_path / "long.wav", np.zeros(72_010), 10)
    with pytest.raises(InterpError, match="longer than 2 hours"):
        read_audio(tmp_path / "long.wav")
    monkeypatch.setattr("interp.speech.audio.MAX_SECONDS", 2)
    with pytest.raises(InterpError, match="longer than"):
        read_audio(streamed(tmp_path / "long.flac", voice(200, 44_100, 3), "flac", "flac"))


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("“Don’t,” Tom´s son said 😀", "don't tom's son said"),
        ("hy\xadphen", "hyphen"),
        ("1½ cups, ¾ mile, .5", "one and one half cups three quarters mile point five"),
        ("5€, $0.50, $1.5", "five euros fifty cents one point five dollars"),
        ("the 1990s, pages 10–12, #1", "the nineteen nineties pages ten to twelve number one"),
        ("🙂 … ***", ""),
    ],
)
def test_text_as_people_type_it(written, said):
    assert spoken_words(written) == said.split()


@pytest.mark.parametrize("name", ["broken.wav", "broken.m4a", "broken.mp3"])
@pytest.mark.parametrize("content", [None, b"", b"not audio" * 50])
def test_an_unreadable_file_is_named(tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InterpError, match=name):
        read_audio(tmp_path / name)


@pytest.mark.parametrize(("gain", "hiss"), [(1, 0), (0.02, 0), (1, 0.015)])
def test_speech_is_told_from_quiet_at_any_level_and_over_hiss(gain, hiss):
    word = voice(150, 16_000, 0.5)
    audio = np.concatenate([quiet(1), word, quiet(0.08), word, quiet(0.5), word, quiet(1)])
    audio = gain * audio + np.random.default_rng(0).normal(0, hiss, len(audio)).astype(np.float32)
    np.testing.assert_allclose(speech_spans(audio, 16_000), [[1, 2.08], [2.58, 3.08]], atol=0.03)
    starts = np.array([0.2, 1.1, 1.5, 2.2, 2.7, 3.5, 9])
    assert speech_mask(audio, 16_000, starts, starts + 0.085).tolist() == [0, 1, 1, 0, 1, 0, 0]


@pytest.mark.parametrize("hz", [(70, 110), (140, 260), (550, 330)])
def test_pitch_follows_a_glide(hz):
    times, found = pitch_track(np.concatenate([voice(hz, 24_000), quiet(0.5, 24_000)]), 24_000)
    inside = (times > 0.05) & (times < 0.95)
    np.testing.assert_allclose(found[inside], np.interp(times[inside], [0, 1], hz), rtol=0.01)
    assert np.isnan(found[times > 1.05]).all()


def test_prosody_of_a_known_sound():
    rise = voice((100, 200), 16_000)
    found = prosody(Clip(np.concatenate([quiet(1), rise, quiet(0.5), rise]), 16_000, "<sigh> It costs 21."))
    assert found["pitch"] == pytest.approx(12 * np.log2(1.5), abs=0.2)
    assert found["pitch_range"] == pytest.approx(12 * np.log2(190 / 110), abs=0.4)
    assert (found["rate"], found["pauses"]) == (pytest.approx(4 / 2, abs=0.1), 1)


def test_creak_is_not_pitch_range():
    creaky = np.concatenate([voice((200, 220), 16_000), voice(100, 16_000, 0.25)])
    assert prosody(Clip(creaky, 16_000))["pitch_range"] < 2


def test_what_is_not_there_is_not_measured():
    for audio in (quiet(0), quiet(0.001), quiet(1)):
        assert np.isnan(list(prosody(Clip(audio, 16_000, "Hello")).values())).all()
    assert np.isnan(prosody(Clip(np.random.default_rng(0).normal(0, 0.1, 16_000), 16_000))["pitch"])


def test_alignment_finds_the_phones_where_they_sound(speech):
    clip = speech[0]
    table = align(clip.audio, clip.rate, clip.text)
    assert table.query("word == 'kitchen'")["phone"].tolist() == ["K", "IH", "CH", "AH", "N"]
    np.testing.assert_allclose(table["start"][1:], table["end"][:-1])
    later = align(np.concatenate([quiet(1), resample(clip.audio, clip.rate, 16_000)]), 16_000, clip.text)
    assert later["phone"][0] == "SIL"
    starts = [one.groupby("word")["start"].max() for one in (table, later)]
    assert (starts[1] - starts[0]).median() == pytest.approx(1, abs=0.03)
    assert align(clip.audio, clip.rate, clip.text).equals(table)


def test_an_unknown_word_costs_only_its_own_frames(speech):
    clip = speech[0]
    known = align(clip.audio, clip.rate, clip.text).query("word == 'kitchen'")
    table = align(clip.audio, clip.rate, clip.text.replace("kitchen", "kitchnn"))
    (gap,) = table[table["phone"].isna()].itertuples()
    assert gap.word == "kitchnn"
    assert (gap.start, gap.end) == pytest.approx((known["start"].min(), known["end"].max()), abs=0.1)
    assert table.query("word == 'floor'")["phone"].tolist() == ["F", "L", "AO", "R"]


def test_text_that_cannot_fit_is_refused(speech):
    with pytest.raises(InterpError, match="could not be aligned"):
        align(speech[0].audio, speech[0].rate, "far too many words " * 30)
