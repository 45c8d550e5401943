"""Slicing: keep a dataset's clips in line with RAW. `stage.slice_dataset` runs diarize, enhance, cut and render.

- What has to be done: `changes`, from `gone` (recordings), `missing` (clip files), `origin` and `old_records`.
- Doing it: `recording` slices one recording, and `reslicing` the clips of one that is gone.
- Storing it: `replacement`, with `changed_recordings` and `audio_matching` to carry the user's work over.
"""
