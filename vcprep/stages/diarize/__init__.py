"""Diarization: who speaks when in each recording."""
