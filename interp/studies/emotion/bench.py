"""What the emotion studies share: the speaker and its settings, the run folder, and the result's form."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

import pandas as pd

from interp.emotions import canonical
from interp.errors import InterpError
from interp.evaluators.judges import judge_emotions
from interp.files import digest
from interp.models.loading import as_speaker
from interp.models.sampling import Sampling
from interp.models.speaker import Speaker
from interp.report.tables import CLIPS, write_result, write_tables
from interp.runs import Run, open_run
from interp.speech.clip import Clip
from interp.stats import Interval
from interp.steering.direction import check_scales
from interp.steering.doses import Dose
from interp.steering.finding import reference_clips
from interp.steering.targets import Target
from interp.studies.dosing.making import make_clips, read_clip
from interp.studies.dosing.plan import Take, distinct, plan

if TYPE_CHECKING:
    from interp.studies.dosing.measuring import Panel

NOT_SCORED = "not scored"
_PAPER_LAYERS, _PAPER_PUSH = 28, 18


class Options(TypedDict, total=False):
    """The keywords that every emotion study takes. `layer` and `scale` are the dose."""

    layer: int | None
    scale: float
    quick: bool
    voice: str | None
    seed: int
    sampling: Sampling | None
    judge: str | None
    whisper: str | None
    batch_size: int | None
    out: str | Path | None


class Bench:
    """Making one checks the options, and loads no weights."""

    def __init__(
        self,
        model: Speaker | str | None,
        *,
        layer: int | None = None,
        scale: float = 0.25,
        quick: bool = False,
        voice: str | None = None,
        seed: int = 0,
        sampling: Sampling | None = None,
        judge: str | None = None,
        whisper: str | None = None,
        batch_size: int | None = None,
        out: str | Path | None = None,
    ) -> None:
        self.speaker = speaker = as_speaker(model)
        self.layer = min(_PAPER_PUSH, self.same_depth(_PAPER_PUSH)) if layer is None else layer
        speaker.check_layer(self.layer)
        check_scales([scale])
        if scale <= 0:
            raise InterpError("A study pushes toward each emotion; give a scale above 0, such as 0.25.")
        self.scale, self.quick, self.seed, self.batch_size, self.out = scale, quick, seed, batch_size, out
        self.voice, self.sampling = speaker.check_voice(voice), sampling or speaker.sampling
        self.judge, self.whisper, self.heard = judge, whisper, judge_emotions(judge)

    def same_depth(self, layer: int) -> int:
        """The layer that lies as deep in this speaker as `layer` does in Orpheus."""
        return round(layer * self.speaker.layers / _PAPER_LAYERS)

    @property
    def read_layers(self) -> list[int]:
        """Every other layer; in a quick run, every sixth."""
        step = min(6 if self.quick else 2, max(1, self.speaker.layers // 4))
        return sorted({*range(0, self.speaker.layers + 1, step), self.layer})

    def targets(self, emotions: str | Sequence[str]) -> list[Target]:
        named = dict.fromkeys(map(canonical, emotions.split(",") if isinstance(emotions, str) else emotions))
        if not named or not all(name.isalpha() for name in named):
            raise InterpError("A study takes plain emotions; name one or more, such as sad,happy.")
        return [Target(name, self.speaker, self.sampling) for name in named]

    def takes(self, targets: Sequence[Target], texts: Sequence[str], dosed: bool = True) -> list[Take]:
        """Each text unsteered and, if `dosed`, pushed toward each target and along a random direction."""
        self.speaker.check_texts(texts)
        doses = [Dose((self.layer,), (self.scale,))] * dosed
        return plan(targets, doses, texts, [self.voice], [self.seed], ["random"], False) if targets else []

    def speak(self, run: Run, takes: Sequence[Take]) -> None:
        make_clips(run, self.speaker, distinct(takes), self.sampling, self.batch_size, None)

    def spoken(self, run: Run, take: Take) -> Clip:
        """A take's clip with the tokens that it was made of, for a pass to read."""
        tokens = tuple(run.record(f"clips/{take.name}")["tokens"])
        return replace(read_clip(run, take), model=self.speaker.name, tokens=tokens)

    @cached_property
    def panel(self) -> "Panel":
        from interp.studies.dosing.measuring import Panel

        return Panel(
            [self.judge],
            self.whisper,
            False,
            str(self.speaker.device),
            lambda voice: reference_clips(self.speaker, voice, self.sampling),
        )

    def folder(self, kind: str, key: object) -> Path:
        """`out`, or a name in `runs/` that no other question shares."""
        asked = [self._settings, self.layer, self.scale, self.quick, self.judge, self.whisper, key]
        name = re.sub(r"\W+", "-", Path(self.speaker.name).name)[:50]
        return Path(self.out or Path("runs", f"{name}-{kind}-{digest(asked)[:8]}")).expanduser()

    @contextmanager
    def open(self, kind: str, texts: Sequence[str], key: object) -> Iterator[Run]:
        settings = self._settings | {"texts": list(texts)}
        with open_run(self.folder(kind, [texts, key]), kind, settings) as run:
            yield run

    def finish(
        self,
        run: Run,
        kind: str,
        result: pd.DataFrame,
        tables: Mapping[str, pd.DataFrame],
        facts: Mapping[str, Any],
        clips: pd.DataFrame | None = None,
    ) -> pd.DataFrame:
        """Write the result and its page. Each of the further `tables` goes into `attrs`, as its rows."""
        from interp.report.page import write_report

        result.attrs = self._settings | (self.panel.meta if "panel" in vars(self) else {"judge": None})
        result.attrs |= {"study": kind, "device": str(self.speaker.device), "quick": self.quick}
        result.attrs |= {"layer": self.layer, "scale": self.scale, "out": str(run.folder), **facts}
        result.attrs["tables"] = {k: json.loads(v.to_json(orient="records")) for k, v in tables.items()}
        if clips is None:
            (run.folder / CLIPS).unlink(missing_ok=True)  # the table of an earlier command's doses
            write_result(run.folder, result)
        else:
            write_tables(run.folder, result, clips)
        write_report(run.folder)
        return result

    @property
    def _settings(self) -> dict[str, Any]:
        made = {"voices": [self.voice], "seeds": [self.seed], "sampling": asdict(self.sampling)}
        return self.speaker.meta | made


def bounded(name: str, interval: Interval) -> dict[str, float]:
    return {name: interval.value, f"{name}_low": interval.low, f"{name}_high": interval.high}
