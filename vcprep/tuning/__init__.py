"""Machine + preset + dataset + the trainer's cost -> config.json."""
