"""The CUDA SDK for a target, and an `nvcc` that calls clang."""
