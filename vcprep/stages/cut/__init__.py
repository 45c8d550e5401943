"""Cutting: from levels, turns, sentences and the user's edits to the spans that become clips."""
