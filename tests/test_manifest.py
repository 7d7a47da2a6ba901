import csv
import unicodedata

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from interp import InterpError
from interp.manifest import read_manifest

CLEAN = 'path,text,speaker,emotion,intensity\na/é.wav,"No, not now.",007,sad,0.25\nb.wav,NA,12,happy,\n'


def read(folder, content, name="clips.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_manifest(folder / name)


def test_cells_keep_their_meaning(tmp_path):
    table = read(tmp_path, CLEAN)
    assert table["file"].tolist() == [str(tmp_path / "a/é.wav"), str(tmp_path / "b.wav")]
    assert table["text"].tolist() == ["No, not now.", "NA"]
    assert table["speaker"].tolist() == ["007", "12"]
    assert table["intensity"].fillna(-1).tolist() == [0.25, -1]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "excel.csv",
            "\ufeffMy clips, March;;;;\r\n;;;;\r\nFile_Name;Text; Speaker;EMOTION;Intensity;\r\n"
            "a\\é.wav;No, not now.;007;Sadness;0,25;\r\n;;;;\r\n\r\nb.wav;NA;12; Joy ;n/a;\r\n",
        ),
        ("tabs.tsv", CLEAN.replace(",", "\t").replace("No\t", "No,")),
        (
            "lines.jsonl",
            '{"path": "a/é.wav", "text": "No, not now.", "speaker": "007", "emotion": "SAD", '
            '"intensity": 0.25}\n\n{"path": "b.wav", "text": "NA", "speaker": 12, "emotion": "joy"}',
        ),
    ],
)
def test_files_as_people_save_them_equal_the_clean_one(tmp_path, name, content):
    pd.testing.assert_frame_equal(
        read(tmp_path, content, name).drop(columns="path"), read(tmp_path, CLEAN).drop(columns="path")
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("clip,text\na.wav,Hi\n", "no 'path' column"),
        ("path,text\n", "has no rows"),
        ("path,text\na.wav,Hi\n\n,Ho\n", "line 4: the path is empty"),
        ("path,text\na.wav,Well, no\n", "line 2: 3 cells"),
        ('path,text\na.wav,"Hi\nb.wav,Ho\n', "line 2: a double quote"),
        ("path,Text,text\na.wav,a,b\n", "two columns named 'text'"),
        ('path,hz\na.wav,"1,234"\n', "line 2: the comma in hz '1,234'"),
        ("path;hz\na.wav;1.234\nb.wav;1,5\n", "line 3: the comma in hz"),
        ("path\né.wav\n".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_place(tmp_path, content, message):
    with pytest.raises(InterpError, match=f"clips.csv.*{message}"):
        read(tmp_path, content)


def test_an_accent_is_found_however_the_disk_stores_it(tmp_path):
    file = tmp_path / unicodedata.normalize("NFD", "é.wav")
    file.touch()
    assert file.samefile(read(tmp_path, "path\né.wav\n")["file"][0])


def test_a_folder_gives_its_audio_in_order_without_hidden_files(tmp_path):
    for name in ("b.WAV", "a/c.mp3", "notes.txt", "._b.wav", ".trash/d.wav"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert read_manifest(tmp_path)["file"].tolist() == [str(tmp_path / "a/c.mp3"), str(tmp_path / "b.WAV")]


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    texts=st.lists(
        st.text("ab 0é,;\t\n\"'’😀", min_size=1).map(str.strip).filter(bool), min_size=1, max_size=4
    ),
    delimiter=st.sampled_from(",;\t"),
)
def test_whatever_a_csv_writer_wrote_is_read_back(tmp_path_factory, texts, delimiter):
    path = tmp_path_factory.mktemp("manifest") / "clips.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(
            [("path", "text"), *(("a.wav", text) for text in texts)]
        )
    assert read_manifest(path)["text"].tolist() == texts
