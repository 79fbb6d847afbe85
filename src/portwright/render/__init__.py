"""Render reports as text, JSON, Markdown, SARIF and annotations."""
