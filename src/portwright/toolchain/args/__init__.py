"""Translating the arguments of other tools into clang's. Every function here is pure."""
