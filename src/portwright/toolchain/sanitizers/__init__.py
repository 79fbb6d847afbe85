"""Sanitizers and coverage: their flags, and their runtimes for each target."""
