"""Running programs on a target."""
