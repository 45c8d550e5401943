"""Folders that other trainers and libraries read."""
