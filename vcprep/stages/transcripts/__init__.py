"""Each clip's words: the user's own where there are any, and otherwise Whisper's."""
