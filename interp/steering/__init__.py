"""Directions, doses, controls and the verdict."""
