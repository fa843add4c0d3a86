"""Pictures of problems and their answers. Each function draws on matplotlib axes, and returns them.

matplotlib comes with the extra `plot`, and loads when the first picture is drawn.
"""

from margins.plot._boundary import boundary
from margins.plot._charts import convergence, margins
from margins.plot._explore import explore
from margins.plot._grid import grid
from margins.plot._heat_map import heat_map
from margins.plot._hulls import hulls
from margins.plot._path import path

__all__ = ["boundary", "convergence", "explore", "grid", "heat_map", "hulls", "margins", "path"]
