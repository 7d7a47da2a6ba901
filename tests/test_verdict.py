from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from interp.steering.summary import findings, summarise
from interp.steering.verdict import verdict

RISE, NOISE = np.linspace(0.2, 0.4, 12), np.tile([0.05, -0.05], 6)


@pytest.mark.parametrize(
    ("shifts", "controls", "wer_rise", "scale", "expected"),
    [
        (RISE[:5], [NOISE[:5]], 1.0, 1, "too few sentences"),
        (RISE, [NOISE], 0.11, 1, "words lost"),
        (-RISE, [NOISE], 0, 1, "reversed"),
        (RISE, [NOISE], 0, -1, "reversed"),
        (NOISE, [-RISE], 0, 1, "no effect"),
        (0 * RISE, [0 * RISE], 0, 0, "no effect"),
        (RISE, [NOISE, RISE + NOISE], 0, 1, "not specific"),
        (RISE, [NOISE], 0.10, 1, "steered"),
        (-RISE, [NOISE], 0, -1, "steered"),
    ],
)
def test_the_first_verdict_that_applies(shifts, controls, wer_rise, scale, expected):
    assert verdict(shifts, controls, wer_rise, scale) == expected


@pytest.mark.parametrize(
    ("sentences", "cells", "damage"), [(6, 1, 0), (12, 1, 0), (12, 1, 0.3), (12, 10, 0.3)]
)
def test_no_effect_is_seldom_called_steered(sentences, cells, damage):
    """Skewed scores, as a judge's are. With `damage`, any push raises them, the random one too."""
    rng = np.random.default_rng(0)

    def fooled():
        baseline = rng.beta(1, 8, sentences)
        shifts = rng.beta(1, 8, (cells, 2, sentences)) + damage - baseline
        return any(verdict(own, [control], 0, 0.25, cells) == "steered" for own, control in shifts)

    assert np.mean([fooled() for _ in range(1000)]) <= 0.05


def simulated(effect, judge="a"):
    """Clips whose steered score rises by `effect(scale, sentence)`. Scale 2 loses the words."""
    rng, rows = np.random.default_rng(0), []
    cells = [("baseline", 0), *product(["steered", "random"], [0.1, 0.5, 2])]
    for (condition, scale), sentence, seed in product(cells, range(12), range(2)):
        dose = {"layer": 3, "layers": "3", "scales": str(scale)} if scale else {"layers": "", "scales": ""}
        score = (
            sentence / 50 + rng.normal(0, 0.01) + (effect(scale, sentence) if condition == "steered" else 0)
        )
        rows.append(
            {
                "condition": condition,
                "scale": scale,
                "sentence": sentence,
                "seed": seed,
                "score": score,
                **dose,
            }
        )
    clips = pd.DataFrame(rows).assign(
        judge=judge, emotion="sad", voice="v", failed=False, stop="end", invalid_frames=0
    )
    return clips.assign(
        wer=(clips.scale == 2) * 0.5, pitch=clips.scale, pitch_range=1.0, rate=np.nan, loudness=0.0
    )


def test_the_shift_is_paired_over_sentences_and_corrected_over_cells():
    clips = simulated(lambda scale, _: scale / 3)
    row = summarise(clips).query("condition == 'steered' and scale == 0.5").iloc[0]
    means = clips.groupby(["condition", "scale", "sentence"]).score.mean()
    expected = stats.ttest_rel(means["steered", 0.5], means["baseline", 0]).confidence_interval(1 - 0.05 / 3)
    assert (row.shift_low, row.shift_high) == pytest.approx(expected)
    assert (row.clips, row.pitch_change) == (24, 0.5)


def test_the_best_setting_is_not_measured_where_it_was_chosen():
    clips = simulated(lambda scale, sentence: {0.1: 0.2, 0.5: 0.6 * (sentence % 2 == 0), 2: 0.7}[scale])
    (best,) = findings(clips, summarise(clips))["best"]
    assert (best["scales"], best["verdict"], best["sentences"]) == ("0.5", "no effect", 6)


def test_the_window_and_judges_that_disagree():
    first = simulated(lambda scale, _: 0.3 * (scale > 0.1))
    clips = pd.concat([first, simulated(lambda *_: 0, "b")], ignore_index=True)
    found = findings(clips, summarise(clips))
    assert found["window"] == [{"emotion": "sad", "layers": "3", "scales": ["0.5"]}]
    assert [(cell["scales"], cell["verdicts"]) for cell in found["disagreements"]] == [
        ("0.5", {"a": "steered", "b": "no effect"})
    ]
