"""Rendering: from spans to clip files."""
