"""Recordings to clips: find the voice, plan the cuts, write the clips."""
