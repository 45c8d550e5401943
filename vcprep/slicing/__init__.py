"""Recordings to clips: find the sources, measure their levels, plan the cuts, write the clips."""
