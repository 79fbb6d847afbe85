"""Reading a project's settings for cibuildwheel, as Portwright's own.

cibuildwheel itself isn't imported: it has no public API, a release rejects options that an earlier
one took, and its shell parser is under the GPL. benchmarks/cibuildwheel_tables.py compares the two.
"""
