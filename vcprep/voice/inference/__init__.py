"""From a model file and a recording to that recording in the model's voice."""
