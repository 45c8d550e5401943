"""Measure every clip, flag the doubtful ones, and show the dataset on one page."""
