"""A module for each export format, which defines `FORMAT`."""
