"""A module for each export format, which defines `FORMAT`, and the script that goes with F5-TTS's."""
