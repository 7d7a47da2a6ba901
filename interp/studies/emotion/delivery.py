"""With the words fixed and the delivery varied: is how a text sounds held apart from what it says?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from interp.errors import InterpError
from interp.evaluators.sources import Sounds
from interp.models.speaker import Speaker
from interp.probes.layers import fit_layers
from interp.probes.splits import FEWEST_GROUPS
from interp.stats import t_interval
from interp.steering.finding import Contrast, find_contrast
from interp.steering.recordings import SETS, Deliveries, matched_sets, read_deliveries
from interp.steering.sentences import bundled
from interp.steering.targets import Target
from interp.steering.verdict import FEWEST_SENTENCES, confidence
from interp.studies.emotion.bench import NOT_SCORED, Bench, Options, bounded
from interp.studies.emotion.doses import dose_table

EMOTIONS = ("sad", "happy", "fear")
_QUICK_SETS = 16
_FLIPS = 200


def study_delivery(
    model: Speaker | str | None,
    recordings: Sounds,
    *,
    emotions: str | Sequence[str] = EMOTIONS,
    sets: int | None = None,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """A row a layer: how well the acted emotion is read from `recordings` that say the same words.

    `attrs["tables"]` has the `angles` between each emotion's two directions, from delivery and from words,
    the `steering` that each achieves, and which is `better`.
    """
    bench = Bench(model, **options)
    speaker, targets = bench.speaker, bench.targets(emotions)
    names = [target.name for target in targets]
    clips = choose_recordings(bench, recordings, names, sets)
    sentences = bundled("test")[: FEWEST_SENTENCES if bench.quick else None]
    with bench.open("delivery", sentences, [names, clips.drop(columns="file").to_json()]) as run:
        panel, deliveries = bench.panel, read_deliveries(speaker, clips, bench.voice)
        words = {
            name: find_contrast(speaker, name, voice=bench.voice, sampling=bench.sampling) for name in names
        }
        sentiment = torch.stack([contrast.direction().vectors for contrast in words.values()], dim=2)
        result = readability(deliveries, sentiment, bench.read_layers, bench.seed)

        both = []
        for target in (target for target in targets if target.emotion in bench.heard):
            # With the words' norms, both doses have one size, and share one random control.
            found, norms = deliveries.direction(target.name), words[target.name].direction().norms
            renamed = replace(found, norms=norms, meta=found.meta | {"emotion": _by_delivery(target.name)})
            both += [target, Target(renamed, speaker, bench.sampling)]
            both[-1].norm_key = target.norm_key
        takes = bench.takes(both, sentences)
        bench.speak(run, takes)
        scored = panel.table(run, takes) if takes else None
        steering = dose_table(scored, [each for name in names for each in (name, _by_delivery(name))])
        tables = {
            "angles": angles(deliveries, words, bench.read_layers, bench.seed),
            "steering": steering,
            "better": pd.DataFrame([_better(scored, steering, name) for name in names]),
        }
        facts = {key: deliveries.meta[key] for key in ("sets", "sets_left_out", "matched_on")}
        return bench.finish(
            run, "delivery", result, tables, facts | {"group": _group(deliveries.sets)}, scored
        )


def choose_recordings(
    bench: Bench, recordings: Sounds, names: Sequence[str], sets: int | None
) -> pd.DataFrame:
    most = (_QUICK_SETS if bench.quick else SETS) if sets is None else sets
    clips = matched_sets(recordings, names, most, bench.seed)
    if "words" not in clips.attrs["matched_on"] or clips.set.nunique() < FEWEST_GROUPS:
        raise InterpError(
            f"This study needs {FEWEST_GROUPS} or more sets of clips that say the same words, each with a "
            f"neutral clip and one for {', '.join(names)}; give such recordings, or fewer emotions."
        )
    return clips


def readability(deliveries: Deliveries, sentiment: Tensor, layers: Sequence[int], seed: int) -> pd.DataFrame:
    """`accuracy_erased` is with the span of `sentiment` (layers + 1, width, directions) projected out."""
    count, emotions = len(deliveries.sets), deliveries.emotions
    labels, clips = np.tile(emotions, count), np.arange(count * len(emotions))
    groups = deliveries.sets[_group(deliveries.sets)].to_numpy().repeat(len(emotions))
    states = {layer: deliveries.states[:, :, layer].flatten(0, 1) for layer in layers}
    bases = torch.linalg.qr(sentiment).Q
    erased = {layer: x - x @ bases[layer] @ bases[layer].T for layer, x in states.items()}
    table = fit_layers(states, labels, groups, clips=clips, seed=seed).table
    without = fit_layers(erased, labels, groups, clips=clips, shuffles=0, seed=seed).table
    kept = ["layer", "accuracy", "accuracy_low", "accuracy_high", "floor", "accuracy_shuffled_labels", "p"]
    return table[kept].join(
        without[kept[1:4]].rename(columns=lambda c: c.replace("accuracy", "accuracy_erased"))
    )


def angles(
    deliveries: Deliveries, words: Mapping[str, Contrast], layers: Sequence[int], seed: int
) -> pd.DataFrame:
    """Degrees between an emotion's two directions, and between two halves of each, which noise alone parts.

    `chance` is the angle that 5% of directions undercut when each set's two labels are swapped at random.
    """
    rows = []
    for emotion, contrast in words.items():
        steps = deliveries.differences(emotion)[:, list(layers)]
        signs = torch.tensor(np.random.default_rng(seed).choice([-1, 1], (_FLIPS, len(steps)))).to(steps)
        said = contrast.direction().vectors[list(layers)]
        halves = (
            replace(contrast, emotional=contrast.emotional[n::2], flat=contrast.flat[n::2]).direction()
            for n in (0, 1)
        )
        columns = {
            "angle": _degrees(steps.mean(0), said),
            "chance": _degrees(torch.einsum("fs,slw->flw", signs, steps), said).quantile(0.05, dim=0),
            "delivery_halves": _degrees(steps[::2].mean(0), steps[1::2].mean(0)),
            "words_halves": _degrees(*(half.vectors[list(layers)] for half in halves)),
        }
        rows.append(
            pd.DataFrame({"emotion": emotion, "layer": layers} | {k: v.tolist() for k, v in columns.items()})
        )
    return pd.concat(rows, ignore_index=True)


def _degrees(a: Tensor, b: Tensor) -> Tensor:
    return torch.cosine_similarity(a, b, dim=-1).clamp(-1, 1).acos().rad2deg()


def _better(clips: pd.DataFrame | None, steering: pd.DataFrame, name: str) -> dict[str, object]:
    """The better one has the verdict `steered`, and either beats the other or alone keeps the words."""
    verdicts = steering.set_index("emotion").verdict
    if clips is None or verdicts[name] == NOT_SCORED:
        return {"emotion": name, "better": NOT_SCORED}
    scores = clips[clips.condition == "steered"].pivot(index="sentence", columns="emotion", values="score")
    gap = t_interval(scores[_by_delivery(name)] - scores[name], confidence(scores.shape[1] // 2))
    words, delivery = verdicts[name], verdicts[_by_delivery(name)]
    better = "neither" if "steered" not in (words, delivery) else "no clear difference"
    if delivery == "steered" and (gap.low > 0 or words == "words lost"):
        better = "delivery"
    elif words == "steered" and (gap.high < 0 or delivery == "words lost"):
        better = "words"
    return {"emotion": name, **bounded("delivery_less_words", gap), "better": better}


def _by_delivery(name: str) -> str:
    return f"{name}:delivery"


def _group(sets: pd.DataFrame) -> str:
    several = "speaker" in sets and sets.speaker.notna().all() and sets.speaker.nunique() >= FEWEST_GROUPS
    return "speaker" if several else "set"
