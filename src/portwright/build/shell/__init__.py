"""What `shell` puts on a shell's PATH."""
