"""Numerical algorithms: arrays in, a candidate out. None knows a learner by name."""
