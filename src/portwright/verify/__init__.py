"""Proving on the target that a wheel loads and passes its tests."""
