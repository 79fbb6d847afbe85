"""Rust for a target: its compiler, Cargo's settings and the linker."""
