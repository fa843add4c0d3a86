"""A classifier for many classes, made of two-class problems."""

from margins._learners.multiclass.problem import Multiclass, held_out_pairs
from margins._learners.multiclass.solution import MulticlassSolution, tabulated, without_kernel_rows

__all__ = ["Multiclass", "MulticlassSolution", "held_out_pairs", "tabulated", "without_kernel_rows"]
