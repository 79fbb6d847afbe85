"""One module for each operating system that `model/platforms.toml` names."""
