"""Where packages come from: Python indexes and conda channels."""
