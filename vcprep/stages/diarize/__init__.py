"""Diarization: who speaks when in each recording. `stage.diarize` is the entry, and turns three steps.

1. `analysis`: a recording -> segments with speaker embeddings. This needs the models, so it is stored.
2. `speakers.Diarization`: the segments of all recordings -> speakers, and each recording's labelled turns.
3. `speaker_selection`: labelled turns -> named turns, kept or left out as `--voice` says.
"""
