"""Speakers, encoders and the decode loop."""
