"""All of `convert` that is the same whichever trainer made the model."""
