"""Store an encoder's states, and ask which layers hold the pitch.

Give a manifest or a folder of audio as the argument. Without one, Lyre speaks a few sentences.
"""

import sys

import interp

TEXTS = ["We are late again.", "Are you all alone?", "Oh, I won!", "My dog is gone."]

clips = sys.argv[1] if len(sys.argv) > 1 else interp.load("lyre").speak(TEXTS)
store = interp.capture("whisper-base", clips, layers=[0, 2])

curve = interp.probe(store, target="pitch")  # whole clips are held out
print(curve[["layer", "r2", "r2_low", "r2_high", "r2_shuffled_labels", "p"]].round(2))
print(f"Plots and readers: {curve.attrs['out']}")
