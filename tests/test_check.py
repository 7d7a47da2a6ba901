import json

import pytest
from listeners import write_encoder

import interp
from interp import InterpError
from interp.models import encoders, llama, parity
from interp.models.push import Push


def statuses(result):
    return dict(zip(result.check, result.status, strict=True))


def test_lyre_passes(lyre):
    found = statuses(interp.check(lyre))
    assert [found[name] for name in ("logits", "grammar", "words", "codec", "judge")] == ["pass"] * 5


def test_random_weights_pass_the_mechanics_and_fail_the_speech(orpheus_folder, command, monkeypatch):
    monkeypatch.setattr(interp.models.orpheus.Orpheus, "slack", 0.2)
    status, out, _ = command("check", "--model", orpheus_folder, "--json")
    rows = {row["check"]: row for row in json.loads(out)["rows"]}
    assert status == 1
    assert [rows[name]["status"] for name in ("weights", "prompt", "logits")] == ["pass"] * 3
    assert all(
        rows[name]["status"] == "fail" and rows[name]["remedy"] for name in ("grammar", "words", "codec")
    )


def test_parity_holds_under_a_push_and_sees_a_wrong_loop(orpheus, monkeypatch):
    def gap():
        prompt = orpheus.prompt("Hello there.")
        return parity.compare(
            orpheus.lm, orpheus.layout, prompt, 2, Push({2: orpheus.lm.lm_head.weight[0]})
        ).gap

    assert gap() < 1e-4
    monkeypatch.setattr(llama.Llama, "_norm", lambda self, x, gain: x * gain)
    assert gap() > max(parity.TOLERANCE.values())


def test_an_encoder_is_compared_with_transformers(tmp_path, monkeypatch):
    write_encoder(tmp_path, "xlsr")
    found = statuses(interp.check(tmp_path))
    assert (found["states"], found["batching"]) == ("pass", "pass")
    monkeypatch.setattr(encoders.WaveEncoder, "normalises", False)
    assert statuses(interp.check(tmp_path))["states"] == "fail"


def test_a_missing_model_is_a_failed_line(command):
    status, out, _ = command("check", "--model", "nothing")
    assert status == 1
    assert "pass  device" in out
    assert "There is no model 'nothing'" in out


@pytest.mark.parametrize("name", ["orpheus", "hubert-base"])
def test_the_real_weights_pass(name):
    try:
        model = interp.load(name)
        assert model.revision
    except InterpError:
        pytest.skip(f"the hub does not serve {name}")
    result = interp.check(model)
    assert result[result.status == "fail"].to_dict("records") == []
