"""Turning a source tree into a wheel through its own PEP 517 backend."""
