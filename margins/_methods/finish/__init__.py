"""From a rough answer to one that is right to rounding."""
