"""The `doctor` command: finding projects, diagnosing them, and the changes that `--fix` makes."""
