"""Checking, without running it, whether a package will load on a clean machine."""
