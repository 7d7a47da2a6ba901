"""Lyre, the small speaker that runs anywhere."""
