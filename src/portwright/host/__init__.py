"""Services of the machine that Portwright runs on: processes, HTTP, the cache and settings."""
