"""Convert with another trainer's model: vcprep makes the features, and the trainer's own generator makes the sound."""
