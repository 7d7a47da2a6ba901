import os
import shutil
import subprocess
import sys

import pytest

import interp


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INTERP_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def orpheus_folder(tmp_path_factory):
    from checkpoints import write_orpheus

    return write_orpheus(tmp_path_factory.mktemp("orpheus"))


@pytest.fixture(scope="session")
def orpheus(orpheus_folder):
    """A tiny Orpheus with random weights, in float32."""
    return interp.load(orpheus_folder, "cpu", "float32")


@pytest.fixture(scope="session")
def lyre():
    return interp.load("lyre", "cpu")


@pytest.fixture(scope="session")
def speech(lyre):
    """Real speech, with its text."""
    texts = [
        "The kitchen is on the ground floor.",
        "We walked to the station after dinner.",
        "He has two brothers.",
    ]
    return lyre.speak(texts)


@pytest.fixture
def command(monkeypatch, capsys):
    """Run the command line in this process, and return (exit status, stdout, stderr)."""
    from interp.cli import main

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["interp", *map(str, words)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def browser(tmp_path):
    """Open a page alone in Chromium, and return its HTML once its scripts have run."""
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on PATH")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom" + " --no-sandbox" * (os.geteuid() == 0)

    def show(page):
        (file := tmp_path / "page.html").write_text(page, encoding="utf-8")
        words = ["chromium", *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", file.as_uri()]
        return subprocess.run(words, capture_output=True, text=True, check=True).stdout

    return show


@pytest.fixture
def ray_cluster():
    """A local Ray with room for two workers."""
    ray = pytest.importorskip("ray")
    ray.init("local", num_cpus=2, num_gpus=0, include_dashboard=False, _node_ip_address="127.0.0.1")
    yield
    ray.shutdown()
