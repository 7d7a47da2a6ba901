"""The prosody-only encoder: a masked transformer over tokens of six prosodic features."""
