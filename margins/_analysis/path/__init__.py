"""The solution for every C at once."""
