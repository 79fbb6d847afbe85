"""The parts of `dev`."""
