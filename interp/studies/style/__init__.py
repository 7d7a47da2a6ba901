"""Can a speaker's prosodic style be told from the text alone? After Rehman, Zhang and Yang (2026)."""
