"""Worked solutions: one document, written as text, LaTeX or notebook output."""
