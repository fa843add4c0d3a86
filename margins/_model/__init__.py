"""Predictors as plain data: what prediction needs, and no more."""
