"""The two data distributions as a request names them, and the sphere's points. All have norm 1.

Points on a sphere of any dimension are drawn by their exact coordinates in the space they span.
A biased point is bias·e + √(1 − bias²)·u, with e fixed and u uniform on the unit sphere of the
directions orthogonal to e. With no bias there is no e, and u is uniform on the whole sphere.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from genbound.errors import InvalidInput
from genbound.fields import Model, Real
from genbound.numerics.notation import Floats
from genbound.privacy.scheme import row_norms


def or_single(item: Any, items: Any) -> BeforeValidator:
    """Annotates `items`, a list of `item`, so that `100` and `[100]` are one request."""
    return BeforeValidator(
        lambda value: value if isinstance(value, list | tuple | range) else [value],
        json_schema_input_type=item | items,
    )


Entry = Annotated[Real, Field(ge=-1, le=1)]
Entries = Annotated[list[Entry], Field(min_length=1, max_length=256)]


class DistributionRequest(Model):
    """The fields that choose a simulation's distribution of data."""

    distribution: Literal["sphere", "hypercube"] = Field(
        "sphere",
        description="`sphere`: uniform on the unit sphere, at a cost that does not depend on the "
        "dimension. `hypercube`: the paper's μ_p* on {±1/√D}^D, streamed.",
    )
    bias: Annotated[Entries, or_single(Entry, Entries)] | None = Field(
        None,
        description="The norm of the mean E z: by default 0 on the sphere, and 1/√n on the "
        "hypercube, where it is every entry of p*. For the hypercube it may be a list of entries "
        "of p*, which take equal shares of the coordinates.",
    )

    def biases(self, n: int) -> list[float]:
        """The entries of |p*|, or the one norm of the sphere's mean.

        Flipping a coordinate changes no inner product and leaves Θ Gaussian, so signs are dropped.
        """
        default = 1 / math.sqrt(n) if self.distribution == "hypercube" else 0.0
        return [abs(entry) for entry in self.bias or [default]]

    def check_distribution(self, dimension: int) -> None:
        entries = self.bias or [0.0]
        if self.distribution == "sphere" and len(entries) > 1:
            raise InvalidInput(
                "bias", "a list is for the hypercube; give the sphere one number", code="conflict"
            )
        if self.distribution == "sphere" and entries[0] and dimension < 2:
            raise InvalidInput(
                "dimension", "a sphere around a mean needs 2 or more; raise it", code="out_of_range"
            )
        if len(entries) > dimension:
            raise InvalidInput(
                "bias",
                f"has {len(entries)} entries for {dimension} coordinates; shorten it",
                code="wrong_shape",
            )


def chi(degrees: float | NDArray[np.int64], generator: Generator) -> Floats:
    """The norms of standard normal vectors with `degrees` coordinates, which may be 0."""
    norms: Floats = np.sqrt(2 * generator.standard_gamma(np.divide(degrees, 2)))
    return norms


def leading_coordinates(
    points: int, coordinates: int, dimension: int, generator: Generator
) -> Floats:
    """The first few coordinates of points uniform on the unit sphere."""
    normals = generator.standard_normal((points, coordinates + 1))
    normals[:, -1] = np.sqrt(2 * generator.standard_gamma((dimension - coordinates) / 2, points))
    return normals[:, :-1] / row_norms(normals)


def span_coordinates(points: int, dimension: int, generator: Generator) -> Floats:
    """Uniform points in their own Gram–Schmidt basis: Bartlett's factor, normalised."""
    rank = min(points, dimension)
    factor = np.zeros((points, rank))
    below = np.tri(points, rank, -1, dtype=np.bool_)
    factor[below] = generator.standard_normal(rank * (2 * points - rank - 1) // 2)
    np.fill_diagonal(factor, chi(dimension - np.arange(rank), generator))
    factor /= row_norms(factor)
    return factor


@dataclass(frozen=True)
class Sphere:
    """The uniform distribution on a sphere, around a mean whose norm is `bias`."""

    dimension: int
    bias: float

    @property
    def free_dimension(self) -> int:
        """The dimension of u."""
        return self.dimension - (self.bias > 0)

    @property
    def spread(self) -> float:
        return math.sqrt(1 - self.bias**2)

    def coordinates(self, points: int, generator: Generator) -> Floats:
        """Rows with the inner products of `points` independent draws."""
        free = span_coordinates(points, self.free_dimension, generator)
        if self.bias == 0:
            return free
        free *= self.spread
        return np.column_stack([np.full(points, self.bias), free])
