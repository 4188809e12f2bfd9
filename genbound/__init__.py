"""Generalization bounds, memorization audits and stable sparse coding."""

from genbound.catalogue import bound, run
from genbound.errors import GenboundError, InvalidInput
from genbound.solve import solve_bound
from genbound.sweep import sweep_bound

__all__ = ["GenboundError", "InvalidInput", "bound", "run", "solve_bound", "sweep_bound"]
