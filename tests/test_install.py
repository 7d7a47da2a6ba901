"""What a user gets from the wheel."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from interp.files import ASSETS

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder outside the checkout that holds the wheel's files."""
    builders = pytest.importorskip("hatchling.builders.wheel", reason="the dev extra has hatchling")
    folder = tmp_path_factory.mktemp("installed")
    (wheel,) = builders.WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return folder


def files(package):
    return {path.relative_to(package) for path in package.rglob("[!.]*.*") if "__pycache__" not in path.parts}


def python(code, folder, **variables):
    words = [sys.executable, "-c", code]
    return subprocess.run(
        words, cwd=folder, env=os.environ | variables, capture_output=True, text=True
    ).stdout


def test_the_wheel_has_every_file_and_its_import_loads_no_torch(installed):
    assert files(installed / "interp") == files(ROOT / "interp")
    assert list(installed.glob("interp-*.dist-info/licenses/NOTICE"))
    found = python("import sys, interp; print('torch' in sys.modules, interp.__file__)", installed)
    assert found.strip() == f"False {installed / 'interp' / '__init__.py'}"


@pytest.mark.parametrize(("typed", "offered"), [("interp ste", "steer"), ("interp steer --emo", "--emotion")])
def test_the_shell_completes_commands_and_options(typed, offered):
    code = "import sys; sys.argv = ['interp']; from interp.cli import main; main()"
    shell = {"_INTERP_COMPLETE": "complete_bash", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    assert python(code, ROOT, **shell).split() == [offered]


def test_notice_credits_each_bundled_file():
    credited = set(re.split(r"[\s,/]+", (ROOT / "NOTICE").read_text("utf-8")))
    assert {path.name for path in ASSETS.glob("[!.]*")} - credited == set()
