"""`expand-model`: the weights R·ΘŴ of a release."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from genbound.bounds.theory.inputs import CMI_PAPER
from genbound.data.arrays import Array, Vector
from genbound.errors import InvalidInput
from genbound.fields import Count, Model, Positive, Seed
from genbound.numerics.monte_carlo import join, trial_shards
from genbound.operations.operation import Cost, Experiment, Part, Progress, Sharded
from genbound.privacy.scheme import ENTRY_SECONDS, MAX_SUBSPACE, MAX_WEIGHTS
from genbound.results import Result


class ExpandModelRequest(Model):
    """The `public` part of an answer of `compress-model`."""

    compressed: Vector = Field(description="Ŵ.")
    shape: Annotated[list[Count], Field(min_length=1, max_length=4)] = Field(
        description="The shape of the weights."
    )
    radius: Positive = Field(description="R, as given to `compress-model`.")
    seed: Seed = Field(0, description="The seed of Θ, as given to `compress-model`.")


class ExpandModelResult(Result):
    """The weights that a release stands for."""

    weights: Array = Field(description="R·ΘŴ, in the shape of the original weights.")


def check(request: ExpandModelRequest) -> None:
    """Refuse what is wrong with a request, before any work starts."""
    if (size := math.prod(request.shape)) > MAX_WEIGHTS:
        raise InvalidInput(
            "shape", f"has {size:,} weights; use at most {MAX_WEIGHTS:,}", code="too_many"
        )
    if request.compressed.shape[0] > MAX_SUBSPACE:
        raise InvalidInput(
            "compressed",
            f"is longer than any release; give at most {MAX_SUBSPACE}",
            code="too_many",
        )
    length = request.compressed.info.norm or 0.0
    if max(length, length * request.radius) > 1e306:
        raise InvalidInput(
            "radius", "times `compressed`, it overflows; use smaller values", code="out_of_range"
        )


def _row_seconds(request: ExpandModelRequest) -> float:
    return request.compressed.shape[0] * ENTRY_SECONDS + 2e-8


def cost(request: ExpandModelRequest) -> Cost:
    """About how much time and memory a request takes."""
    size = math.prod(request.shape)
    return Cost((size + 32) * _row_seconds(request), 1e8 + 24 * size)


def plan(request: ExpandModelRequest) -> Sequence[range]:
    """Θ's rows are generated in twos, so each shard starts at an even one."""
    size = math.prod(request.shape)
    shards = trial_shards((size + 1) // 2, 2 * _row_seconds(request))
    return [range(2 * twos.start, min(2 * twos.stop, size)) for twos in shards]


def run_shard(request: ExpandModelRequest, rows: range, progress: Progress) -> Part:
    """Expand one range of the weights."""
    from genbound.privacy.theta import Theta

    compressed = request.compressed.dense() * request.radius
    return {"weights": Theta(request.seed, len(compressed)).expand(compressed, rows, progress)}


def merge(request: ExpandModelRequest, parts: Sequence[Part]) -> ExpandModelResult:
    """Join the ranges, in the shape of the original weights."""
    weights = np.reshape(join(parts)["weights"], request.shape)
    return ExpandModelResult(
        summary=f"Expanded {request.compressed.shape[0]:,} numbers to {weights.size:,} weights. "
        "They reveal no more about the data than Ŵ does.",
        weights=Array(weights),
    )


operation = Experiment(
    name="expand-model",
    title="Expand a compressed model",
    topic="leaks",
    rank=80,
    statement="Turns a release from `compress-model` back into weights. It generates Θ again from "
    "its seed and returns the weights R·ΘŴ. It draws no noise, so it may be repeated freely.",
    assumptions=["`shape`, `radius` and `seed` are those that `compress-model` returned with Ŵ."],
    source=f"{CMI_PAPER}, Section F.1",
    request=ExpandModelRequest,
    result=ExpandModelResult,
    check=check,
    cost=cost,
    run=Sharded(plan=plan, run_shard=run_shard, merge=merge),
    example={"compressed": [0.31, -0.52, 0.08, 0.44], "shape": [8], "radius": 3, "seed": 0},
)
