"""From a dataset's clips to a model file."""
