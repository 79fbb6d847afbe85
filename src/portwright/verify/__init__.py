"""Testing on the target that a wheel imports, that programs start, and that their tests pass."""
