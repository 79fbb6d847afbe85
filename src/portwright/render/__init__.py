"""Render reports and progress as text, JSON, Markdown, SARIF and annotations."""
