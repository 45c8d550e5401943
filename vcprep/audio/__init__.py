"""Decoding, mixing, resampling and loudness: arrays in and out, no knowledge of datasets."""
