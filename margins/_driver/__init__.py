"""One plan and one loop for every solve, and the one builder of its result."""
