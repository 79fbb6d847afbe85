"""Explaining why an import, a library or a program fails on this machine."""
