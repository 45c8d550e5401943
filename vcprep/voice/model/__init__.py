"""The built-in voice's network, its sizes, and the file that holds it."""
