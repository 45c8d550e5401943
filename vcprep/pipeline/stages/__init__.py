"""Each stage's declaration: what it needs, what it makes, and how to tell what is stale."""
