"""Why something fails on this machine."""
