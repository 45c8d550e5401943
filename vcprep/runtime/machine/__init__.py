"""What this machine has, as one plain record."""
