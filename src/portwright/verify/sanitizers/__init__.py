"""Running instrumented code: setting its runtimes up, and reading what they report."""
