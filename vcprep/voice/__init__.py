"""The built-in voice: a small network that predicts the filter of a source-filter vocoder, and its training."""
