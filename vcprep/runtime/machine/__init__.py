"""Probing the machine, watching it during a run, and choosing the device."""
