"""A web page on how well a model predicts, for readers who will not run any code."""

from margins._report.page import report

__all__ = ["report"]
