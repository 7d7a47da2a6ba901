"""A model's states for each frame of speech: single passes, edits to them, and the store on disk."""
