"""Judges by name. Importing this, or asking which emotions a fitted judge has, loads no torch."""

from functools import lru_cache
from pathlib import Path

from interp.emotions import canonical
from interp.errors import InterpError
from interp.evaluators.judge import Judge
from interp.evaluators.judge_file import JudgeFile
from interp.files import ASSETS, file_digest

BUNDLED = "bundled"
BUNDLED_FILE = ASSETS / "judge.safetensors"
_ODYSSEY = "3loi/SER-Odyssey-Baseline-WavLM-"
# Short names: the repositories behind each, and its emotions, known here so that nothing need be downloaded.
SHORT_NAMES = {
    "odyssey": (
        (f"{_ODYSSEY}Categorical", f"{_ODYSSEY}Multi-Attributes"),
        ("angry", "sad", "happy", "surprise", "fear", "disgust", "contempt", "neutral"),
    ),
    "speechbrain": (
        ("speechbrain/emotion-recognition-wav2vec2-IEMOCAP",),
        ("neutral", "angry", "happy", "sad"),
    ),
}


def load_judge(name: str | Path | None = None, device: str | None = None) -> Judge:
    """The bundled judge, a file from `fit_judge`, a short name, or a classifier's hub id or folder."""
    name = str(name or BUNDLED)
    if path := _judge_file(name):
        return _load_fitted(name, path, file_digest(path), device)

    from interp.evaluators.classifiers import ClassifierJudge

    return ClassifierJudge(name, SHORT_NAMES[name][0] if name in SHORT_NAMES else (name,), device)


@lru_cache(maxsize=2)
def _load_fitted(name: str, path: Path, identity: str, device: str | None) -> Judge:
    stored = JudgeFile.load(path)

    from interp.evaluators.fitted import FittedJudge

    return FittedJudge(name, identity, stored, device)


def _judge_file(name: str) -> Path | None:
    path = BUNDLED_FILE if name == BUNDLED else Path(name).expanduser()
    if path.suffix == ".safetensors" and not path.exists():
        raise InterpError(f"{path} does not exist; check the path, or make it with `interp judge fit`.")
    return path if path.is_file() else None


def judge_emotions(name: str | Path | None = None) -> tuple[str, ...]:
    """A judge's emotions, found without loading its model."""
    name = str(name or BUNDLED)
    if path := _judge_file(name):
        return JudgeFile.load(path).emotions
    if name in SHORT_NAMES:
        return SHORT_NAMES[name][1]

    from interp.evaluators.classifiers import emotions_of

    return emotions_of(name)


def require_emotion(judge_name: str | Path | None, emotion: str) -> None:
    """Refuse an emotion that this judge lacks, and name the judges that have it."""
    emotion = canonical(emotion)
    if emotion in (own := judge_emotions(judge_name)):
        return
    others = [f"--judge {name}" for name in (BUNDLED, *SHORT_NAMES) if emotion in judge_emotions(name)]
    remedy = f"use {' or '.join(others)}, or fit" if others else "no ready judge has it, so fit"
    has = ", ".join(own) or "intensity and valence"
    raise InterpError(
        f"The judge '{judge_name or BUNDLED}' has no '{emotion}' (only {has}); "
        f"{remedy} one on your own labels with `interp judge fit`."
    )
