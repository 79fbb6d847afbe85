"""Whether a package will load on a clean machine, judged without running it."""
