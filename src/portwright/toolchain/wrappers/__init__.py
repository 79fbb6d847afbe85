"""The two ways in which a build reaches a toolchain: the compile server, and shell scripts."""
