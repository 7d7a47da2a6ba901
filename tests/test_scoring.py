"""The bundled judge and `interp score`, on real speech."""

import json
from dataclasses import replace

import numpy as np
import pytest

import interp
from interp import Clip, InterpError
from interp.evaluators import damage
from interp.evaluators.judges import BUNDLED_FILE
from interp.evaluators.records import BUNDLED_RECORD
from interp.files import file_digest

EMOTIONS = ["angry", "disgust", "fear", "happy", "neutral", "sad"]


@pytest.fixture(scope="module")
def judge():
    return interp.load_judge(None, "cpu")


def test_a_manifest_is_scored_past_its_bad_files(speech, tmp_path, command):
    speech[0].save(tmp_path / "good.wav")
    Clip(np.zeros(8000), 8000).save(tmp_path / "silent.wav")
    Clip(np.zeros(0), 8000).save(tmp_path / "empty.wav")
    (tmp_path / "broken.wav").write_text("not audio")
    names = ["silent.wav", "good.wav", "empty.wav", "broken.wav", "absent.wav"]
    (tmp_path / "clips.csv").write_text(
        "path;text\n" + "".join(f"{name};{speech[0].text}\n" for name in names)
    )
    status, out, _ = command("score", tmp_path / "clips.csv", "--json", "--device", "cpu")
    result = json.loads(out)
    silent, good, empty, broken, absent = result["rows"]
    assert (status, [row["path"] for row in result["rows"]]) == (0, names)
    assert (result["meta"]["judge"], result["meta"]["head"]) == ("bundled", "plain")
    assert sum(good[emotion] for emotion in EMOTIONS) == pytest.approx(1)
    assert (good["wer"] < 0.2, 2 < good["rate"] < 6, 5 < good["pitch"] < 17, good["problem"]) == (
        1,
        1,
        1,
        None,
    )
    assert [(row["problem"], row["wer"], row["sad"]) for row in (silent, empty)] == [
        ("silent", 1, None),
        ("empty", 1, None),
    ]
    assert ("broken.wav" in broken["problem"], "absent.wav" in absent["problem"], absent["wer"]) == (
        1,
        1,
        None,
    )
    status, out, _ = command("score", tmp_path, "--device", "cpu")
    assert (status, "Head: plain" in out, "unreadable" in out) == (0, True, True)


@pytest.mark.parametrize("slope", [0, 1, 2])
def test_mere_noise_gets_no_emotion(judge, slope):
    noise = Clip(np.pad(damage.coloured_noise(48_000, np.random.default_rng(0), slope) / 10, 9000), 16_000)
    assert judge.score([noise])["sad"].isna().all()
    assert interp.score(noise, judge=judge)["problem"].tolist() == ["noise"]


def test_scores_depend_on_neither_batch_mates_nor_gain_nor_padding(judge, speech):
    clip, outputs = speech[0], list(judge.outputs)
    alone = judge.score([clip])[outputs].to_numpy()[0]
    changed = replace(clip, audio=np.pad(clip.audio * 0.05, 2 * clip.rate))
    together = judge.score([replace(speech[1], audio=speech[1].audio * 100), clip, changed])[
        outputs
    ].to_numpy()
    np.testing.assert_allclose(together[1], alone, atol=1e-5)
    np.testing.assert_allclose(together[2], alone, atol=0.1)


def test_damage_to_flat_speech_is_not_heard_as_emotion(judge, speech):
    rng = np.random.default_rng(0)
    clips, reference = speech[:2], speech[2:]
    clean = judge.score(clips, reference)[EMOTIONS].mean()
    assert clean.idxmax() == "neutral"
    for kind in (damage.TRAINED["white noise"], damage.TRAINED["reverb"], damage.UNSEEN["hum"]):
        after = judge.score([damage.spoiled(clip, kind, rng) for clip in clips], reference)[EMOTIONS].mean()
        assert (after - clean).drop("neutral").max() < 0.15


def test_a_reference_is_matched_on_speaker_and_heard_once(judge, speech, monkeypatch):
    a, b, c = (replace(clip, speaker=name) for clip, name in zip(speech, "xxy", strict=True))
    with pytest.warns(UserWarning, match="No reference for z"):
        table = interp.score([a, replace(a, speaker="z")], judge=judge, reference=[a, b, c], words=False)
    assert (table["head"].tolist(), table.attrs["head"]) == (["reference", "plain"], "plain and reference")
    heard, embed = [], judge.listener.embed
    monkeypatch.setattr(judge.listener, "embed", lambda windows: heard.extend(windows) or embed(windows))
    assert judge.score([a], [b])["sad"][0] == pytest.approx(table["sad"][0], abs=1e-5)
    assert len(heard) == 1
    with pytest.raises(InterpError, match="several speakers"):
        interp.score(replace(a, speaker=None), judge=judge, reference=[b, c])


def test_a_timeline_window_hears_only_its_own_second(judge, speech):
    first, second = (replace(clip, audio=clip.audio[: clip.rate * 3 // 2]) for clip in speech[:2])
    joined = replace(
        first, audio=np.concatenate([first.audio, np.zeros(2 * first.rate, np.float32), second.audio])
    )
    table = interp.score([first, joined, Clip(np.zeros(0), 16_000)], judge=judge, timeline=True)
    alone, both, empty = (table[table["clip"] == n].set_index("time") for n in range(3))
    assert (table.attrs["window"], alone.index.tolist(), both.index[-1]) == (1, [0.5, 0.75, 1], 4.5)
    assert both["intensity"][0.75] == pytest.approx(alone["intensity"][0.75], abs=1e-5)
    assert both["intensity"][[0.75, 2.5, 4.25]].isna().tolist() == [False, True, False]
    assert empty["problem"].tolist() == ["empty"]


def test_the_bundled_validation_belongs_to_the_bundled_weights():
    assert json.loads(BUNDLED_RECORD.read_bytes())["identity"] == file_digest(BUNDLED_FILE)
