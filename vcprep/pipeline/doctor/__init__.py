"""`doctor`: what it is asked about, what it finds, and what `--fix` changes."""
