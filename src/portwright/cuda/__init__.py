"""What CUDA's libraries, drivers and GPUs need of one another."""
