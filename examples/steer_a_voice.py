"""Say a sentence plainly, sadly, and under a random push of the same size. Save and score each."""

import interp
from interp.steering.direction import random_like

model = interp.load()  # Orpheus on a GPU with room, else Lyre
sad = interp.find_direction(model, "sad")
pushes = {
    "plain": None,
    "sad": sad.at(layer=18, scale=0.25),
    "random": random_like(sad, seed=0).at(layer=18, scale=0.25),
}

clips = model.speak(["The shop opens at ten."] * len(pushes), steer=list(pushes.values()), seed=0)
for name, clip in zip(pushes, clips, strict=True):
    clip.save(f"runs/steer-a-voice/{name}.wav")

# One sentence is for listening. `interp.steer` says a dozen, and gives an interval and a verdict.
scores = interp.score(clips).set_axis(list(pushes))
print(scores[["sad", "wer", "pitch_range", "rate"]].round(2))
