"""Building again in an environment that is kept, after some files have changed."""
