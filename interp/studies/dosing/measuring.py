"""Scoring a run's clips. Each evaluator's results are kept apart, so a new judge repeats nothing else."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import pandas as pd

from interp.evaluators.judge import Judge
from interp.evaluators.judges import load_judge
from interp.evaluators.words import load_recogniser
from interp.files import digest
from interp.progress import progress
from interp.runs import Run
from interp.speech.clip import Clip
from interp.speech.prosody import prosody
from interp.studies.dosing.making import audio_path, read_clip
from interp.studies.dosing.plan import Take, distinct

_CHUNK = 12


@dataclass(frozen=True)
class Evaluator:
    label: str
    identity: str
    measure: Callable[[list[Clip]], pd.DataFrame]


class Panel:
    """The judges, and what is measured whichever judge is asked. `reference` gives a voice's flat clips."""

    def __init__(
        self,
        judges: Sequence[str | None],
        whisper: str | None,
        similarity: bool,
        device: str,
        reference: Callable[[str], list[Clip]],
    ) -> None:
        self._reference = cache(reference)
        loaded = {judge.name: judge for judge in (load_judge(name, device) for name in judges)}
        self.judges = [
            Evaluator(name, judge.identity, partial(self._judge, judge)) for name, judge in loaded.items()
        ]
        self.recogniser = load_recogniser(whisper, device)
        self.others = [
            Evaluator("prosody", "1", lambda clips: pd.DataFrame(map(prosody, clips))),
            Evaluator("words", self.recogniser.revision, self.recogniser.word_errors),
        ]
        if similarity:
            from interp.evaluators.similarity import load_similarity

            ecapa = load_similarity(None, device)

            def compare(clips: list[Clip]) -> pd.DataFrame:
                return pd.DataFrame({"similarity": ecapa.similarity(clips, self._references(clips))})

            self.others.append(Evaluator("similarity", ecapa.identity, compare))

    @property
    def meta(self) -> dict[str, object]:
        judges = {judge.label: judge.identity for judge in self.judges}
        return {"judge": self.judges[0].label, "judges": judges, "whisper": self.recogniser.name}

    def table(self, run: Run, takes: Sequence[Take]) -> pd.DataFrame:
        """A row for each take and judge. A clip with no speech scores 0: it is counted, not dropped."""
        facts = [
            take.columns | {"path": audio_path(take)} | run.record(f"clips/{take.name}") for take in takes
        ]
        shared = [
            pd.DataFrame(facts).drop(columns="tokens"),
            *(_measured(run, takes, each) for each in self.others),
        ]
        tables = []
        for judge in self.judges:
            scores = _measured(run, takes, judge)
            asked = pd.Series([scores.at[row, take.target.emotion] for row, take in enumerate(takes)])
            failed = asked.isna() | (shared[0]["stop"] == "empty")
            table = pd.concat([*shared, scores], axis=1)
            tables.append(table.assign(judge=judge.label, score=asked.fillna(0), failed=failed))
        return pd.concat(tables, ignore_index=True).astype({"layer": "Int64"})

    def _judge(self, judge: Judge, clips: list[Clip]) -> pd.DataFrame:
        return judge.score(clips, self._references(clips) if judge.relative else None)

    def _references(self, clips: list[Clip]) -> list[Clip]:
        return [
            clip
            for voice in sorted({clip.speaker for clip in clips}, key=str)
            for clip in self._reference(voice)
        ]


def _measured(run: Run, takes: Sequence[Take], evaluator: Evaluator) -> pd.DataFrame:
    folder = f"scores/{digest([evaluator.label, evaluator.identity])}"
    waiting = [take for take in distinct(takes) if run.record(f"{folder}/{take.name}") is None]
    with progress(f"Scoring: {evaluator.label}", len(waiting)) as advance:
        for start in range(0, len(waiting), _CHUNK):
            chunk = waiting[start : start + _CHUNK]
            rows = evaluator.measure([read_clip(run, take) for take in chunk]).to_dict("records")
            for take, row in zip(chunk, rows, strict=True):
                run.finish(f"{folder}/{take.name}", row)
            advance(len(chunk))
    return pd.DataFrame([run.record(f"{folder}/{take.name}") for take in takes])
