"""The public functions, each of which composes features."""
