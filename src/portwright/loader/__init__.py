"""A model of how the dynamic loaders of Windows and Linux find libraries, and why they fail."""
