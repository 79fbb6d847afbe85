"""Why a requirement can't be installed somewhere, and what would work."""
