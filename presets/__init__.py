"""The presets that ship with vcprep, one JSON file each."""
