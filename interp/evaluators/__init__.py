"""Audio to scores: emotion, intensity, word error and speaker similarity."""
