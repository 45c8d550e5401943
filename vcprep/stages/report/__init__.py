"""The dataset as a verdict and a page."""
