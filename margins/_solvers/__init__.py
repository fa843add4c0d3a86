"""Arrays in, a candidate out. No solver knows a learner by name."""
