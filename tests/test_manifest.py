import unicodedata

import pandas as pd
import pytest

from interp import InterpError
from interp.manifest import read_manifest, read_table
from interp.steering.sentences import read_sentences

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
        ("exported.csv", "File,clips.xlsx,,,\nRows,2,,,\n" + CLEAN.replace("not now", "not\u00a0now")),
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
        ('path,hz\na.wav,"1,234"\n', "line 2: hz '1,234' could"),
        ("path;hz\na.wav;1.234\nb.wav;1,5\n", "line 3: hz '1,5' could"),
        ("path\r\na.wav\r\né.wav\r\n".encode("cp1252"), "line 3: not UTF-8 text.*CSV UTF-8"),
        ('path,text,n\na.wav,"Hi,1\nb.wav,"Ho,2\n', "line 2: a double quote"),
        ("path,text,\na.wav,Well, no\n", "line 2: 3 cells under 2"),
        ("path;level;hz\na.wav;0,5;90\nb.wav;0,25;1.200\n", "line 3: hz '1.200' could"),
        ("path,level\na.wav,0.5\nb.wav,#DIV/0!\nc.wav,1\n", "line 3: level '#DIV/0!' is not"),
        ("path,level\na.wav,0.5\nTotal,0.5\n", "line 3: 'Total' names no file"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_place(tmp_path, content, message):
    with pytest.raises(InterpError, match=f"clips.csv.*{message}"):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("path,speaker\na.wav,007\nb.wav,7\n", "line 3: speaker '7' is not counted as '007'"),
        ("path,take\na.wav,1\nb.wav,2\nc.wav,2b\n", "line 4: take '2b'.* is text"),
    ],
)
def test_what_may_be_meant_is_kept_with_a_warning(tmp_path, content, message):
    with pytest.warns(UserWarning, match=message):
        table = read(tmp_path, content)
    assert table.iloc[:, 1].tolist() == [line.split(",")[1] for line in content.split()[1:]]


def test_a_table_needs_no_path(tmp_path):
    file = tmp_path / "stories.csv"
    file.write_text("Story;;\nStory;Text;Emotion\nfox;He ran, fast.;Joy\nfox;He hid.;n/a\n")
    assert read_table(file, ["story", "text"]).fillna("").to_dict("split") == {
        "index": [0, 1],
        "columns": ["story", "text", "emotion"],
        "data": [["fox", "He ran, fast.", "happy"], ["fox", "He hid.", ""]],
    }
    with pytest.raises(InterpError, match=r"no 'author' column \(only story, text, emotion\)"):
        read_table(file, ["story", "author"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("typed.txt", 'Call, text, or write.\n\n"Go," she said.\nThe cafe\u0301 is shut.'),
        ("excel.txt", '"Call, text, or write."\r\n"""Go,"" she said."\r\nThe café is shut.\r\n'),
        ("bare.csv", '\ufeff"Call, text, or write."\r\n"""Go,"" she said."\r\nThe café is shut.\r\n'),
        ("column.csv", 'Text\nCall, text, or write.\n"""Go,"" she said."\nThe café is shut.\n'),
        ("two.csv", 'Mine;\nN;Text\n1;Call, text, or write.\n2;"""Go,"" she said."\n3;The café is shut.\n'),
    ],
)
def test_sentence_files_equal_the_clean_one(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert read_sentences(tmp_path / name) == [
        "Call, text, or write.",
        '"Go," she said.',
        "The café is shut.",
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "Hello.\n\n🙂 ---\n", "line 3: '🙂 ---' has nothing to say"),
        ("a.txt", "Hello.\n" + "word " * 600, "line 2: 2,999 characters"),
        ("a.csv", "1,Hello.\n2,Goodbye.\n", "no 'text' column"),
    ],
    ids=["unspeakable", "long", "headless"],
)
def test_a_sentence_that_cannot_be_used_is_placed(tmp_path, name, content, message):
    (tmp_path / name).write_text(content, encoding="utf-8")
    with pytest.raises(InterpError, match=f"{name}.*{message}"):
        read_sentences(tmp_path / name)


def test_an_accent_is_found_however_the_disk_stores_it(tmp_path):
    file = tmp_path / unicodedata.normalize("NFD", "é.wav")
    file.touch()
    assert file.samefile(read(tmp_path, "path\né.wav\n")["file"][0])


def test_a_folder_gives_its_audio_in_order_without_hidden_files(tmp_path):
    for name in ("b.WAV", "a/c.mp3", "notes.txt", "._b.wav", ".trash/d.wav"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert read_manifest(tmp_path)["file"].tolist() == [str(tmp_path / "a/c.mp3"), str(tmp_path / "b.WAV")]
