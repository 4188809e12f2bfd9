"""The compressed model ΘŴ, drawn exactly without the D × d matrix Θ.

The raw model lies in the plane of two unit vectors: the anchor e, which is the same in every trial,
and the axis s. The data's law does not change under rotations that fix both. So three numbers
describe ΘŴ: its coordinates along e and s, and the norm of the rest, whose direction is uniform.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from genbound.papers.distributions import chi, leading_coordinates
from genbound.privacy.scheme import Scheme


class Image(NamedTuple):
    """A compressed model: its coordinates along e and s, and the norm of the rest."""

    anchor: float
    axis: float
    rest: float = 0.0
    zeroed: bool = False


@dataclass(frozen=True)
class Surroundings:
    """The space around e: its dimension, and whether there is an e at all."""

    free_dimension: int
    anchored: bool


@dataclass(frozen=True)
class FreshProjection:
    """A new Θ in every trial: its rows along e and s are Gaussian, and so is all the rest."""

    scheme: Scheme
    frame: Surroundings

    def compress(self, model: Image, generator: Generator) -> Image:
        anchor_row, axis_row = self.scheme.draw_projection(2, generator)
        projected = model.anchor * anchor_row + model.axis * axis_row
        quantized = self.scheme.quantize(projected, generator)
        # Points that cancel leave no axis, and then the rest is the whole free space.
        has_axis = model.axis != 0
        deviation = math.sqrt(quantized @ quantized / self.scheme.subspace)
        return Image(
            float(anchor_row @ quantized) if self.frame.anchored else 0.0,
            float(axis_row @ quantized) if has_axis else 0.0,
            deviation * float(chi(self.frame.free_dimension - has_axis, generator)),
            self.scheme.zeroes(projected),
        )


class FixedProjection:
    """One Θ for all trials, for data whose axis s is uniform among the directions around e.

    Around e, Θ = P·B·Qᵀ with P and Q uniformly random rotations and B bidiagonal with χ entries
    (Silverstein, 1985). Nothing else sees the rotations, so B and the row along e are all of Θ.
    """

    def __init__(self, scheme: Scheme, frame: Surroundings, generator: Generator) -> None:
        self.scheme, self.frame = scheme, frame
        rows, columns = frame.free_dimension, scheme.subspace
        scale = 1 / math.sqrt(columns)
        self.anchor_row = frame.anchored * scheme.draw_projection(1, generator)[0]
        self.diagonal = scale * chi(rows - np.arange(min(rows, columns)), generator)
        self.above = scale * chi(columns - 1 - np.arange(min(rows, columns - 1)), generator)

    def compress(self, model: Image, generator: Generator) -> Image:
        rank, extra = len(self.diagonal), len(self.above)
        axis = leading_coordinates(1, rank, self.frame.free_dimension, generator)[0]
        axis *= model.axis != 0
        projected = model.anchor * self.anchor_row
        projected[:rank] += model.axis * self.diagonal * axis
        projected[1 : extra + 1] += model.axis * self.above * axis[:extra]
        quantized = self.scheme.quantize(projected, generator)
        restored = self.diagonal * quantized[:rank]
        restored[:extra] += self.above * quantized[1 : extra + 1]
        along = float(restored @ axis)
        rest = math.sqrt(max(0.0, float(restored @ restored) - along**2))
        return Image(float(self.anchor_row @ quantized), along, rest, self.scheme.zeroes(projected))
