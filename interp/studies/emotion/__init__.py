"""The experiments of the Orpheus emotion paper and its two follow-ups, for any speaker."""
