"""From manifests to one table that says what each clip is for, or why it can't be used.

Its columns: corpus, path, file, speaker, words, split (train, test or prosody), sound (a digest of the
file), features (a file, if the auxiliary input is a column), then seconds, frames, problem and used.
"""

import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from interp.activations.rows import Rows
from interp.errors import InterpError
from interp.evaluators.sources import clip_table
from interp.files import file_digest
from interp.manifest import column
from interp.models.encoders import Encoder
from interp.speech.audio import RATE, read_audio, resample, speech_spans
from interp.speech.text import TAG, spoken_words

Manifest: TypeAlias = str | Path | pd.DataFrame
Manifests: TypeAlias = Manifest | Sequence[str | Path] | Mapping[str, Manifest]

SPLITS = ("test", "train", "prosody")
MAX_SECONDS = 60
TOO_LONG = "transcript too long for its audio"
_COLUMNS = ["corpus", "path", "file", "speaker", "words", "split", "features"]
_UNREADABLE, _SILENT = -1, 0


def read_corpora(
    manifests: Manifests, language: str, features: str | None, prosody_clips: Manifest | None
) -> pd.DataFrame:
    """All that can be known without a model. `features` names a column of files."""
    parts = [_corpus(name, source, language, features) for name, source in _named(manifests).items()]
    if prosody_clips is not None:
        parts.append(clip_table(prosody_clips).assign(corpus="prosody clips", split="prosody"))
    clips = pd.concat([part.reindex(columns=_COLUMNS) for part in parts], ignore_index=True)
    if absent := [file for file in clips["file"] if not Path(str(file)).is_file()]:
        raise InterpError(
            f"{len(absent)} of the audio files are missing, such as {absent[0]}; mend the paths."
        )
    return clips.assign(sound=[file_digest(Path(file)) for file in clips["file"]])


def normalise(text: str, language: str) -> str:
    """Lower-case words without punctuation or <tags>. In English, numbers are spelled out."""
    if language == "en":
        return " ".join(spoken_words(text))
    text = unicodedata.normalize("NFKC", TAG.sub(" ", text)).lower().replace("’", "'")
    return " ".join(
        "".join(c if c == "'" or unicodedata.category(c)[0] in "LMN" else " " for c in text).split()
    )


def _named(manifests: Manifests) -> Mapping[str, Manifest]:
    if isinstance(manifests, pd.DataFrame):
        return {"corpus": manifests}
    if not manifests:
        raise InterpError("No corpus was given; name a manifest with path, text and split columns.")
    if isinstance(manifests, Mapping):
        return manifests
    given = [manifests] if isinstance(manifests, str | Path) else manifests
    paths = [Path(path).expanduser().absolute() for path in given]
    for names in ([p.stem for p in paths], [f"{p.parent.name}/{p.stem}" for p in paths], map(str, paths)):
        if len(named := dict(zip(names, given, strict=True))) == len(paths):
            return named
    raise InterpError("A manifest was given twice; give each corpus once.")


def _corpus(name: str, source: Manifest, language: str, features: str | None) -> pd.DataFrame:
    table = clip_table(source)
    split = column(table, "split").astype(str).str.lower()
    for needed in ("train", "test"):
        if not (split == needed).any():
            raise InterpError(f"No clip of {name} has the split '{needed}'; mark rows as train and as test.")
    if others := (~split.isin(SPLITS)).sum():
        warnings.warn(
            f"{others} clips of {name} are left out: their split is not train, test or prosody.", stacklevel=2
        )
    table = table.assign(corpus=name, split=split)[split.isin(SPLITS)]
    heard = table[table["split"] != "prosody"]
    if "speaker" in table and 0 < (unnamed := heard["speaker"].isna().sum()) < len(heard):
        raise InterpError(f"{unnamed} clips of {name} have no speaker; fill it in, or delete the column.")
    words = [normalise(str(text), language) for text in column(table, "text").fillna("")]
    if language == "en" and (foreign := sum(map(_loses_letters, heard["text"].fillna("").astype(str)))):
        warnings.warn(
            f"{foreign} texts of {name} lose letters outside a to z; give --language to keep them.",
            stacklevel=2,
        )
    files = None
    if features is not None:
        folder = Path() if isinstance(source, pd.DataFrame) else Path(source).expanduser().parent
        if (given := column(heard, features)).isna().any():
            raise InterpError(
                f"{given.isna().sum()} clips of {name} have no {features}; name a .npy file for each."
            )
        files = given.map(lambda cell: str(folder / Path(str(cell).replace("\\", "/")).expanduser()))
    return table.assign(words=words, features=files)


def _loses_letters(text: str) -> bool:
    return any(c.isalpha() and not c.isascii() and not spoken_words(c) for c in set(text))


def screen(clips: pd.DataFrame, encoder: Encoder) -> pd.DataFrame:
    """Add each clip's length and `problem`. A test clip whose transcript can't fit is still `used`."""
    lengths = Rows("clip-lengths", RATE)
    keys = list(
        clips["sound"] + clips["file"].map(lambda file: Path(file).suffix)
    )  # the suffix picks the decoder
    lengths.fill(dict(zip(keys, clips["file"], strict=True)), _lengths, "Checking the audio")
    samples = lengths.read(keys, "samples")
    clips = clips.assign(
        seconds=samples.clip(0) / RATE, frames=[encoder.frame_count(int(n)) for n in samples]
    )
    words, test = clips["words"].fillna(""), clips["split"] == "test"
    heard = clips["split"] != "prosody"
    # CTC takes a frame for each letter, and a blank between two of the same.
    needed = [len(text) + sum(a == b for a, b in pairwise(text)) for text in words]
    problems = {
        "unreadable": samples == _UNREADABLE,
        "silent": (samples == _SILENT) | (clips["frames"] < 2),
        f"longer than {MAX_SECONDS} s": heard & (clips["seconds"] > MAX_SECONDS),
        "no words in its text": heard & (words == ""),
        "same recording as a test clip": (clips["split"] == "train")
        & test.groupby([clips["corpus"], clips["sound"]]).transform("any"),
        "same recording as a train or test clip": ~heard & clips["sound"].isin(clips["sound"][heard]),
        TOO_LONG: heard & (clips["frames"] < needed),
    }
    problem = np.select(list(problems.values()), list(problems), "")
    clips = clips.assign(problem=problem, used=(problem == "") | ((problem == TOO_LONG) & test))
    for (name, split), part in clips[heard].groupby(["corpus", "split"], sort=False):
        if not part["used"].any():
            first = part.iloc[0]
            remedy = "give --language if it is not English" if first["words"] == "" else "check the clips"
            raise InterpError(
                f"No {split} clip of {name} can be used ({first['path']}: {first['problem']}); {remedy}."
            )
    return clips


def _lengths(files: list[str]) -> dict[str, np.ndarray]:
    def samples(file: str) -> int:
        try:
            clip = read_audio(file)
        except InterpError:
            return _UNREADABLE
        audio = resample(clip.audio, clip.rate, RATE)
        return len(audio) if len(speech_spans(audio, RATE)) else _SILENT

    return {"samples": np.array([samples(file) for file in files])}


def set_aside(clips: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Unless some are given, move a tenth of each corpus's training clips to the prosody split.

    Whole speakers go, if that takes no more than a quarter.
    """
    if (given := clips[clips["split"] == "prosody"]).shape[0]:
        if not given["used"].any():
            first = given.iloc[0]
            raise InterpError(
                f"No prosody clip can be used ({first['path']}: {first['problem']}); give others."
            )
        return clips
    clips, rng = clips.copy(), np.random.default_rng(seed)
    for name, train in clips[clips["used"] & (clips["split"] == "train")].groupby("corpus", sort=False):
        # A recording that is listed twice, here or in another corpus, would stay in phase 2.
        spare = train[~clips["sound"].duplicated(keep=False)[train.index]]
        if len(train) < 2 or spare.empty:
            raise InterpError(
                f"{name} has no training clip to spare for the prosody encoder; give --prosody-clips."
            )
        wanted = -(-len(train) // 10)
        sizes = spare["speaker"].value_counts().sort_index().sample(frac=1, random_state=rng)
        taken = spare[spare["speaker"].isin(sizes.index[sizes.cumsum() - sizes < wanted])]
        if not 0 < len(taken) <= len(train) / 4:
            taken = spare.sample(min(wanted, len(spare)), random_state=rng)
        clips.loc[taken.index, "split"] = "prosody"
    return clips


def warn_of_problems(clips: pd.DataFrame) -> None:
    for (problem, used), part in clips[clips["problem"] != ""].groupby(["problem", "used"]):
        fate = "are scored all the same" if used else "are left out"
        warnings.warn(
            f"{len(part)} of {len(clips)} clips {fate}: {problem}, such as {part['path'].iloc[0]}",
            stacklevel=3,
        )


def summary(clips: pd.DataFrame) -> pd.DataFrame:
    """A row for each corpus and split. `speakers_in_test` counts its speakers who are also tested."""
    used = clips[clips["used"]]
    tested = used[used["split"] == "test"].groupby("corpus")["speaker"].agg(lambda names: set(names.dropna()))
    rows = [
        {
            "corpus": name,
            "split": split,
            "clips": len(part),
            "minutes": part["seconds"].sum() / 60,
            "speakers": part["speaker"].nunique(),
            "speakers_in_test": len(set(part["speaker"]) & tested.get(name, set())),
        }
        for (name, split), part in used.groupby(["corpus", "split"], sort=False)
    ]
    return pd.DataFrame(rows)
