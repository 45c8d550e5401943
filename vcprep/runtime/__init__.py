"""What a call runs with: events, cancelling, workers, files, the machine and its device."""
