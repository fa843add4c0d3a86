"""One file per learner: its primal, its dual and its standard form."""
