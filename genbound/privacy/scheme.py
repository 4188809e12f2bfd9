"""The scheme JL(d, c, ν): project by Θ, clip to zero, and add noise that is uniform in a ball."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from genbound.fields import Count, Real
from genbound.numerics.notation import Floats

# The scheme's fields in a simulation. It acts on the unit ball, so these limits leave out nothing.
Subspace = Annotated[Count, Field(le=10**7)]
Length = Annotated[Real, Field(ge=1e-6, le=1e6)]
# The limits of a real model's release.
MAX_WEIGHTS = 10**8
MAX_SUBSPACE = 10**6
# For one entry of Θ, generated and used.
ENTRY_SECONDS = 7e-10


@dataclass(frozen=True)
class Scheme:
    """`subspace` is the paper's d, `clip` its c and `noise` its ν. It acts on w/R."""

    subspace: int
    clip: float
    noise: float

    def draw_projection(self, rows: int, generator: np.random.Generator) -> Floats:
        """The next `rows` rows of Θ, whose entries are N(0, 1/d)."""
        return generator.normal(0, 1 / math.sqrt(self.subspace), (rows, self.subspace))

    def zeroes(self, projected: Floats) -> bool:
        """Whether the clip replaces `projected`, which is Θᵀw, by zero."""
        return not self._keeps(projected).all()

    def clipped(self, projected: Floats) -> Floats:
        """U: each row of `projected`, or zero (not rescaled) if its norm exceeds c."""
        return np.where(self._keeps(projected), projected, 0.0)

    def draw_noise(self, generator: np.random.Generator, *rows: int) -> Floats:
        """V, uniform in the solid ball of radius ν: one draw, or `rows` of them."""
        # Any d coordinates of a point uniform on a sphere in d + 2 dimensions fill the ball evenly.
        points = generator.standard_normal((*rows, self.subspace + 2))
        return points[..., :-2] * (self.noise / row_norms(points))

    def quantize(self, projected: Floats, generator: np.random.Generator) -> Floats:
        """Ŵ = U + V for each row of `projected`."""
        return self.clipped(projected) + self.draw_noise(generator, *projected.shape[:-1])

    def _keeps(self, projected: Floats) -> NDArray[np.bool_]:
        return row_norms(projected) <= self.clip


def row_norms(rows: Floats) -> Floats:
    """The norms along the last axis, which is kept so that they divide `rows`."""
    norms: Floats = np.sqrt(np.vecdot(rows, rows))[..., None]
    return norms
