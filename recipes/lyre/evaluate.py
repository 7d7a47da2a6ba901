"""Measure Lyre on text that its training never saw: word error, narration, and emotion from the words.

Usage: python recipes/lyre/evaluate.py DATA
"""

import sys
from pathlib import Path

import pandas as pd

import interp
from interp.steering.finding import reference_clips
from interp.steering.sentences import bundled

EACH = 8
AWKWARD = [
    "Dr. Patel paid $42 for 3 tickets to Chicago.",
    "Maria and Jonathan moved to Brazil in 1998.",
    "The 21st flight leaves at 7:45 from gate 12.",
    "About 65% of the podcasts were unsubscribable.",
]


def main(data: Path) -> None:
    lyre = interp.load("lyre")
    reference = reference_clips(lyre, lyre.voices[0])
    sets = {
        "ARCTIC": list(pd.read_csv(data / "arctic" / "clips.csv").text.sample(24, random_state=0)),
        "names and numbers": AWKWARD,
        "narration": [" ".join(bundled("test") + bundled("flat")[:3])],
        **{name: bundled(name)[:EACH] for name in ("sad", "happy", "fear")},
    }
    names = [name for name, texts in sets.items() for _ in texts]
    clips = lyre.speak([text for texts in sets.values() for text in texts])
    scores = interp.score(clips, reference=reference).assign(
        name=names, seconds=[clip.seconds for clip in clips]
    )
    print(scores.groupby("name")[["seconds", "wer", "sad", "happy", "fear"]].mean().round(3))
    print(scores[scores.wer > 0][["text", "transcript"]].to_string())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
