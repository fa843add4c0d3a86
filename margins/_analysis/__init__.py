"""Judging answers: compare two, check one by hand or exactly, and leave rows out."""
