"""Solvers for the linear kernel, which work through w."""
