"""The scheme JL(d, c, ν): project by Θ, clip to zero, and add noise that is uniform in a ball."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Scheme:
    """`subspace` is the paper's d, `clip` its c and `noise` its ν. It acts on w/R."""

    subspace: int
    clip: float
    noise: float

    def draw_projection(self, rows: int, generator: np.random.Generator) -> NDArray[np.float64]:
        """The next `rows` rows of Θ, whose entries are N(0, 1/d)."""
        return generator.normal(0, 1 / math.sqrt(self.subspace), (rows, self.subspace))

    def zeroes(self, projected: NDArray[np.float64]) -> bool:
        """Whether the clip replaces `projected`, which is Θᵀw, by zero."""
        return not np.linalg.norm(projected) <= self.clip

    def draw_noise(self, generator: np.random.Generator) -> NDArray[np.float64]:
        """V, uniform in the solid ball of radius ν."""
        # Any d coordinates of a point uniform on a sphere in d + 2 dimensions fill the ball evenly.
        point = generator.standard_normal(self.subspace + 2)
        return point[:-2] * (self.noise / float(np.linalg.norm(point)))

    def quantize(
        self, projected: NDArray[np.float64], generator: np.random.Generator
    ) -> NDArray[np.float64]:
        """Ŵ = U + V, where U is `projected`, or zero (not rescaled) if its norm exceeds c."""
        noise = self.draw_noise(generator)
        return noise if self.zeroes(projected) else projected + noise
