"""Fetching a project's source, and running its own build system for a target."""
