"""Machine + folder -> findings: what will be slow, and the fix."""
