"""Bundling the libraries that a wheel needs."""
