"""Compatibility between CUDA toolkits, libraries, drivers and GPUs."""
