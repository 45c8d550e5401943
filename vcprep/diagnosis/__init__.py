"""The doctor's rules: from a machine record and a project to findings and advised settings."""
