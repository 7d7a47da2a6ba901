"""Emotion names, and the other spellings that mean the same."""

_SPELLINGS = {
    "neutral": ("neu", "flat"),
    "sad": ("sadness",),
    "happy": ("hap", "happiness", "joy", "joyful"),
    "angry": ("ang", "anger"),
    "fear": ("fearful", "afraid", "scared"),
    "disgust": ("disgusted",),
    "surprise": ("surprised",),
}
EMOTIONS = tuple(_SPELLINGS)
_NAMES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}


def canonical(label: str) -> str:
    """The standard name for an emotion. Any other label comes back trimmed and in lower case."""
    label = label.strip().lower()
    return _NAMES.get(label, label)
