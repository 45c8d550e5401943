"""Pitch and content features of each clip."""
