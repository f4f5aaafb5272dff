"""Negotiations that people played, scored by their own rules."""
