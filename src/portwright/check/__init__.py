"""Static analysis that finds and fixes what will break on Windows."""
