"""The toolchain for Windows: clang with the MinGW-w64 sysroot."""
