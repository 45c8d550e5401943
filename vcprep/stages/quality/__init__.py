"""Measure each clip, and flag the doubtful ones."""
