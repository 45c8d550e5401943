"""Enhancement: a recording in, and the same sound out, separated from music or denoised."""
