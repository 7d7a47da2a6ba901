"""Can a speaker's prosodic style be told from the text alone? After Rehman, Zhang and Yang (2026)."""

from interp.studies.style.preparation import prepare_style
from interp.studies.style.pretraining import train_prosody_encoder
from interp.studies.style.validation import validate_style

__all__ = ["prepare_style", "train_prosody_encoder", "validate_style"]
