"""Choose training settings for a machine, preset, dataset and trainer, and keep them in config.json."""
