"""The scripts in examples/ and the README's Python, run as they are written."""

import re
import runpy
import sys
from pathlib import Path

import pytest

import interp

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def as_a_user(monkeypatch, tmp_path, lyre):
    """An empty folder and no arguments. Lyre is the default model, and is loaded once for all."""
    load = interp.load
    monkeypatch.setitem(vars(interp), "load", lambda name="lyre": lyre if name == "lyre" else load(name))
    monkeypatch.setattr(sys, "argv", ["example.py"])
    monkeypatch.chdir(tmp_path)


def run(name):
    return runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")


def test_steer_a_voice(tmp_path):
    sad = run("steer_a_voice.py")["scores"]["sad"]
    assert sad["sad"] > max(sad["plain"], sad["random"]) + 0.1
    assert {path.stem for path in tmp_path.rglob("*.wav")} == {"plain", "sad", "random"}


def test_probe_an_encoder():
    curve = run("probe_an_encoder.py")["curve"]
    assert list(curve["layer"]) == [0, 2]
    assert curve["r2"].max() > 0.2 > curve["r2_shuffled_labels"].max()


def test_catch_a_leak():
    made = run("catch_a_leak.py")
    assert made["leaky"].r2 > 0.5
    assert made["honest"].r2 < 0.1 < made["honest"].p


def test_the_readmes_python_runs_in_order(capsys):
    snippets = re.findall(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text("utf-8"), re.M | re.S)
    exec(compile("\n".join(snippets), "README.md", "exec"), {})
    assert capsys.readouterr().out.strip()
