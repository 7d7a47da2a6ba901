"""Sound, prosody, text, pronunciation and alignment."""
