"""The public functions, one per command. Each runs the stages that are due."""
