"""The dataset folder and its records."""
