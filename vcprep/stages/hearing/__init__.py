"""Who and what can be heard, and when. Slicing asks it of recordings, and the report of clips."""
