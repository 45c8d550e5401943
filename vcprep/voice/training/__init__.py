"""Training the built-in voice, from a dataset's clips to a model file."""
