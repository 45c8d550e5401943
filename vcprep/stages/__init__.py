"""Each stage reads the dataset, and adds its own typed records."""
