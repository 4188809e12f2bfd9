"""Drawing Ŵ = U + V so that nothing but Ŵ leaves, and the fields that name a draw."""

import math
import os
from collections.abc import Iterator
from itertools import chain, islice
from typing import Annotated, Any, cast

import numpy as np
from pydantic import Field, StrictBool

from genbound.data.array_info import MAX_AXES
from genbound.data.arrays import Array
from genbound.data.needs import Parameters
from genbound.errors import InvalidInput
from genbound.fields import Count, Model, Positive, Seed
from genbound.numerics.monte_carlo import trial_generator
from genbound.numerics.notation import Floats
from genbound.operations.operation import Progress
from genbound.privacy.scheme import MAX_SUBSPACE, MAX_WEIGHTS, Length, Scheme

# Ŵ keeps about this many bits of each coordinate of V.
_KEPT_BITS = 16
# Within this ratio, the rounding error of U + V lies far below the last bit that is kept.
_MAX_CLIP_OVER_NOISE = 1e4
# How many numbers, and in how many shapes, are worth hashing in search of an older draw.
_MAX_HASHED, _MAX_SHAPES = 10**8, 10_000


class Release(Model):
    """All that defines one draw of Ŵ. Requests that agree on these fields share the draw."""

    weights: Annotated[Array, Parameters(reusable=False)] = Field(
        description=f"The model, in any shape; at most {MAX_WEIGHTS:,} numbers."
    )
    radius: Positive = Field(
        description="R, a bound on the weights' norm that was chosen without seeing the data. They "
        "are divided by it, and multiplied by it again on expansion."
    )
    subspace: Annotated[Count, Field(le=MAX_SUBSPACE)] = Field(description="d, the length of Ŵ.")
    clip: Length = Field(1.1, description="c: a projection longer than this is replaced by zero.")
    noise: Length = Field(0.4, description="ν, the radius of the ball that V is uniform in.")
    seed: Seed = Field(0, description="Fixes Θ, which is public. It does not fix the noise.")
    release: Annotated[str, Field(max_length=200)] = Field(
        "", description="A label. The service draws once for each label; a new one draws again."
    )
    reproducible: StrictBool = Field(
        False,
        description="Derive the noise from `seed` and `release`. This voids the privacy claim.",
    )

    @property
    def scheme(self) -> Scheme:
        return Scheme(self.subspace, self.clip, self.noise)

    @property
    def size(self) -> int:
        return math.prod(self.weights.shape)

    def with_weights(self, weights: Any) -> "Release":
        fields = {name: getattr(self, name) for name in Release.model_fields}
        return Release(**fields | {"weights": weights})

    def flat(self) -> "Release":
        """What names the draw. Two draws could be averaged, so no layout or name causes another."""
        return self.with_weights(self.weights.dense(None).reshape(-1))

    def layouts(self) -> Iterator["Release"]:
        """The names of this draw in stores that keyed it by layout, the request's own first."""
        from scipy.sparse import csr_array

        yield self.with_weights(self.weights.load())
        yield (flat := self.flat())
        own = [self.weights.shape] if len(self.weights.shape) == 2 else []
        others = chain.from_iterable(_shapes(self.size, axes) for axes in range(2, MAX_AXES + 1))
        for shape in [*own, *islice(others, min(_MAX_HASHED // self.size, _MAX_SHAPES))]:
            weights = flat.weights.dense(None).reshape(shape)
            yield self.with_weights(weights)
            if len(shape) == 2:
                yield self.with_weights(csr_array(weights))

    def check_release(self) -> None:
        if self.size > MAX_WEIGHTS:
            raise InvalidInput(
                "weights",
                f"has {self.size:,} numbers; use at most {MAX_WEIGHTS:,}",
                code="too_many",
            )
        info = self.weights.info
        # Weights that were scaled to the radius exceed it by their own rounding.
        slack = 1e-6 if info.dtype == "float32" else 1e-12
        if (info.norm or 0.0) / self.radius > 1 + slack:
            raise InvalidInput(
                "radius",
                f"the weights have norm {info.norm:.9g}, above {self.radius:.9g}; shrink them, or "
                "give a larger bound that does not depend on the data",
                code="out_of_range",
            )
        if info.norm and _reveals_norm(self.radius, info.norm):
            raise InvalidInput(
                "radius",
                "is plainly the weights' own norm, rounded or with an allowance. The radius is "
                "published, and its digits would tell which rows were trained on; give a round "
                "number (one or two digits) that was chosen without seeing the data",
                code="premise",
            )
        if self.clip > _MAX_CLIP_OVER_NOISE * self.noise:
            least = self.clip / _MAX_CLIP_OVER_NOISE
            raise InvalidInput(
                "noise",
                f"is too small to hide anything; use at least {least:.3g}",
                code="out_of_range",
            )


def _shapes(size: int, axes: int) -> Iterator[tuple[int, ...]]:
    if axes == 1:
        yield (size,)
        return
    small = [k for k in range(1, math.isqrt(size) + 1) if size % k == 0]
    for first in sorted({*small, *(size // k for k in small)}):
        yield from ((first, *rest) for rest in _shapes(size // first, axes - 1))


def _reveals_norm(radius: float, norm: float) -> bool:
    """A radius that people pick passes even if it is the norm: weights may be scaled to it."""

    def rounded(number: float, digits: int) -> float:
        return float(f"{number:.{digits}g}")

    ratio = radius / norm
    if ratio >= 100:
        return False
    if math.isclose(radius, rounded(radius, 3), rel_tol=1e-12):
        digits = int(f"{radius:.2e}"[:4].replace(".", ""))
        picked = digits % 10 == 0 or digits % 25 == 0 or radius in (128, 256, 512)
        # The norm, rounded up to three digits, is within one unit of the last.
        return not picked and 1 + 1e-6 < ratio < digits / (digits - 1)
    recipes = [norm * rounded(ratio, 3), norm + rounded(radius - norm, 2)]
    return ratio < 1.001 or any(math.isclose(radius, each, rel_tol=3e-7) for each in recipes)


class SystemNormals:
    """Normal draws straight from the system's entropy.

    A seeded generator would give all of V only the entropy of its seed, and its state can be
    solved for from its output.
    """

    def standard_normal(self, size: int | tuple[int, ...]) -> Floats:
        from scipy.special import ndtri

        bits = np.frombuffer(os.urandom(8 * int(np.prod(size))), np.uint64) >> np.uint64(12)
        return np.asarray(ndtri((bits + 0.5) * 2.0**-52)).reshape(size)


def draw(release: Release, progress: Progress) -> Floats:
    """Ŵ. Neither U nor V outlives this call."""
    source: Any = SystemNormals()
    if release.reproducible:
        source = trial_generator(release.seed, f"release {release.release!a}")
    exact = release.scheme.quantize(_project(release, progress), cast(np.random.Generator, source))
    # The last bits of a floating-point sum betray its terms (Mironov 2012). Rounding to a public
    # grid removes them, and is post-processing, which can only lower the CMI.
    grid = 2.0 ** (math.floor(math.log2(release.noise / math.sqrt(release.subspace))) - _KEPT_BITS)
    return np.asarray(np.rint(exact / grid) * grid + 0.0)


def was_zeroed(release: Release, compressed: Floats) -> bool:
    """Whether the clip struck. Ŵ alone settles it, unless it lies within the noise's own ball."""
    if np.linalg.norm(compressed) > release.noise * (1 + 2.0**-_KEPT_BITS):
        return False
    return release.scheme.zeroes(_project(release, lambda _: None))


def _project(release: Release, progress: Progress) -> Floats:
    from genbound.privacy.theta import Theta

    weights = release.weights.dense(None).reshape(-1)
    return Theta(release.seed, release.subspace).project(weights, release.radius, progress)
