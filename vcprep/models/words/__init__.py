"""Whisper: the words in a stretch of speech, their times, and its language."""
