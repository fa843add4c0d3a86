"""Formulas and documents, as text and as LaTeX."""
