"""Parameter schemas, defaults and presets."""
