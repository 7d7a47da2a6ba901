"""Read a label from plain arrays that don't hold it, and see which split is fooled. Needs no model."""

import numpy as np

import interp

# Each speaker has a voice of their own and one label. The two have nothing to do with each other.
rng = np.random.default_rng(0)
speaker = np.repeat(np.arange(30), 40)
states = rng.normal(size=(30, 64))[speaker] + rng.normal(size=(len(speaker), 64))
label = rng.normal(size=30)[speaker]

leaky = interp.probes.fit_reader(states, label, groups=speaker, split="frame")
honest = interp.probes.fit_reader(states, label, groups=speaker)
print(f"Frames held out:   R2 {leaky.r2:+.2f}, from knowing each speaker's voice")
print(f"Speakers held out: R2 {honest.r2:+.2f}, p = {honest.p:.2f}")
