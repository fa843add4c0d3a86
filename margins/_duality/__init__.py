"""From a primal to its dual and its form, and from their answers back."""
