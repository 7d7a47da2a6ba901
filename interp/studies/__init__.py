"""Whole jobs, from inputs to a run folder."""
