"""Generalization bounds, memorization audits and stable sparse coding."""

from genbound.catalogue import bound, run
from genbound.errors import GenboundError, InvalidInput

__all__ = ["GenboundError", "InvalidInput", "bound", "run"]
