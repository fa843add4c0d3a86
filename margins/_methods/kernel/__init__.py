"""Solvers for any kernel."""
