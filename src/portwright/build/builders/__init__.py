"""Running a project's own build system: a PEP 517 backend, Cargo or CMake."""
