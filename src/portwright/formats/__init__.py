"""Readers and writers of file formats: binaries, archives, wheels and requirement files."""
