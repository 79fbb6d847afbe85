"""A parser for each language, which also works out which parts of a file Windows reaches."""
