"""Can steering talk a speaker out of the emotion that its words carry?"""

from collections.abc import Sequence
from itertools import permutations
from typing import Unpack

import pandas as pd
from scipy.stats import binomtest

from interp.errors import InterpError
from interp.models.speaker import Speaker
from interp.stats import Interval, t_interval
from interp.steering.sentences import bundled
from interp.steering.verdict import confidence, verdict
from interp.studies.emotion.bench import NOT_SCORED, Bench, Options, bounded

EMOTIONS = ("happy", "sad", "angry")
_QUICK_SENTENCES = 6


def study_override(
    model: Speaker | str | None = None, emotions: str | Sequence[str] = EMOTIONS, **options: Unpack[Options]
) -> pd.DataFrame:
    """A row for each emotion's sentences (`words`) and each other emotion that they are pushed `toward`.

    `net` is the share heard as that emotion, less the share that already was when unsteered.
    `attrs["tables"]["unsteered"]` says how the sentences are voiced when left alone.
    """
    bench = Bench(model, **options)
    targets = bench.targets(emotions)
    names = [target.name for target in targets]
    scored = [target for target in targets if target.emotion in bench.heard]
    if len(targets) < 2 or not scored:
        raise InterpError("Overriding takes two or more emotions, of which the judge has at least one.")
    count = _QUICK_SENTENCES if bench.quick else None
    words = {text: name for name in names for text in bundled(name)[:count]}
    takes = [
        take
        for take in bench.takes(scored, list(words))
        if take.dose is None or words[take.words] != take.target.name
    ]
    with bench.open("override", list(words), names) as run:
        panel = bench.panel
        bench.speak(run, takes)
        clips = panel.table(run, takes)
        choices = clips[list(bench.heard)].dropna()
        clips = clips.assign(words=clips.text.map(words), heard=choices.idxmax(axis=1))
        tables = {"unsteered": unsteered(clips, bench.heard)}
        return bench.finish(run, "override", flips(clips, names), tables, {}, clips)


def unsteered(clips: pd.DataFrame, emotions: Sequence[str]) -> pd.DataFrame:
    """For each emotion's sentences, the share whose top choice is that emotion, and the counts for all."""
    rows = []
    for words, own in (
        clips[clips.condition == "baseline"].drop_duplicates("sentence").groupby("words", sort=False)
    ):
        counts, share = own.heard.value_counts(), Interval(*[float("nan")] * 3)
        if words in emotions:
            test = binomtest(int(counts.get(words, 0)), len(own))
            share = Interval(test.statistic, *test.proportion_ci(method="wilson"))
        rows.append(
            {"words": words, "sentences": len(own), **bounded("as_written", share)}
            | {name: int(counts.get(name, 0)) for name in emotions}
            | {"failed": int(own.heard.isna().sum())}
        )
    return pd.DataFrame(rows)


def flips(clips: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """A clip is flipped if the judge's top choice (`heard`) is the `emotion` that it was pushed toward."""
    clips = clips.assign(flipped=(clips.heard == clips.emotion).astype(float))
    cells = sum(toward in set(clips.emotion) for _, toward in permutations(names, 2))
    rows = []
    for words, toward in permutations(names, 2):
        row: dict[str, object] = {"words": words, "toward": toward}
        own = clips[(clips.words == words) & (clips.emotion == toward)]
        if len(own):
            flipped, wer = (
                own.pivot(index="sentence", columns="condition", values=v) for v in ("flipped", "wer")
            )
            net, random = ((flipped[name] - flipped.baseline).to_numpy() for name in ("steered", "random"))
            lost = (wer.steered - wer.baseline).mean()
            row |= {
                "sentences": len(net),
                "flipped": flipped.steered.mean(),
                "unsteered": flipped.baseline.mean(),
            }
            row |= bounded("net", t_interval(net, confidence(cells))) | {"net_random": random.mean()}
            row |= {"wer_change": lost, "verdict": verdict(net, [random], lost, 1, cells)}
        rows.append({"verdict": NOT_SCORED} | row)
    table = pd.DataFrame(rows)
    return table[[*table.columns.drop("verdict"), "verdict"]]
