"""Publish releases: static sites for pip, uv and conda, uploads, and the release workflow."""
