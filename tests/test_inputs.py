"""Options that could be misread, and input past a limit."""

import pytest

from interp import InterpError
from interp.manifest import read_manifest
from interp.steering.sentences import read_sentences


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["speak", "Hello.", "--out", "hello.mp3"], "name it hello.wav"),
        (["sweep", "--scales", "0,25"], "could mark decimals"),
        (["sweep", "--scales", "0,1,0,5"], "could mark decimals"),
    ],
)
def test_an_option_that_would_be_misread_is_refused(command, monkeypatch, tmp_path, words, message):
    monkeypatch.chdir(tmp_path)
    status, _, err = command(*words, "--model", "lyre")
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert message in err


def test_files_past_a_limit_are_refused(tmp_path):
    (tmp_path / "rows.csv").write_text("path\n" + "a.wav\n" * 1_000_100)
    with pytest.raises(InterpError, match="more than 1,000,000 rows"):
        read_manifest(tmp_path / "rows.csv")
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(10**9 + 1)
    with pytest.raises(InterpError, match="over 1 GB"):
        read_manifest(tmp_path / "huge.csv")
    (tmp_path / "texts.txt").write_text("".join(f"Room {n}.\n" for n in range(10_001)))
    with pytest.raises(InterpError, match="10,000 at most"):
        read_sentences(tmp_path / "texts.txt")
