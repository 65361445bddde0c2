"""Stored steps: their format, and writing, reading and converting them. docs/datasets.md has the format."""
