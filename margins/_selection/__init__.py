"""Judging models on held-out rows, and choosing their settings that way."""
