"""The native compiler, and the bridge by which a Windows build reaches it."""
