"""Optimality, recomputed in float64 from the data. Nothing else may call an answer optimal."""
