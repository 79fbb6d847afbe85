"""One module for each operating system or C library that `model/platforms.toml` names."""
