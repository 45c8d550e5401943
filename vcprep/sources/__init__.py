"""Find the recordings in a folder or a table, and whose voice each holds."""
