"""One model of where the dynamic loaders of Windows and Linux look, and why they fail."""
