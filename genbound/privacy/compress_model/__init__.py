"""`compress-model`: release a model through the scheme JL(d, c, ν)."""

from collections.abc import Sequence

from genbound.bounds.theory.inputs import CMI_PAPER
from genbound.operations.operation import Experiment, Part, Progress, Sharded
from genbound.privacy.compress_model.release import draw
from genbound.privacy.compress_model.schema import (
    CompressModelRequest,
    CompressModelResult,
    check,
    cost,
)


def run_shard(request: CompressModelRequest, _: object, progress: Progress) -> Part:
    """Draw the release. It is the job's one shard, which the service stores for good."""
    return {"compressed": draw(request, progress)}


def merge(request: CompressModelRequest, parts: Sequence[Part]) -> CompressModelResult:
    """Describe the stored draw."""
    from genbound.privacy.compress_model.report import report

    return report(request, parts[0]["compressed"])


operation = Experiment(
    name="compress-model",
    version=3,
    title="Compress a model for release",
    topic="leaks",
    rank=70,
    statement="Turns a model's weights into a short, noisy release that says little about its "
    "training rows. It projects w/R to d numbers, U = Θᵀw/R (zero if longer than c), and releases "
    "Ŵ = U + V with V uniform in the ball of radius ν. Ŵ reveals at most d·ln((c+ν)/ν) nats about "
    "which rows were trained on. Only Ŵ is fit to publish, not the diagnostics.",
    assumptions=[
        "The noise V stays secret, and every release from the same training set is counted.",
        "The radius, the seed and the scheme are chosen without seeing the data, and so is which "
        "release to publish.",
        "For the certificate, the rows of `train` are independent draws from one distribution.",
    ],
    source=f"{CMI_PAPER}, Section F.1",
    request=CompressModelRequest,
    result=CompressModelResult,
    check=check,
    cost=cost,
    run=Sharded(
        plan=lambda _: [0],
        run_shard=run_shard,
        merge=merge,
        identity=lambda request, _: request.flat(),
        aliases=lambda request, _: request.layouts(),
    ),
    keep=True,
    example={
        "weights": [0.8, -1.2, 0.3, 0.0, 0.5, -0.4, 1.1, 0.2],
        "radius": 3,
        "subspace": 4,
        "n": 1000,
    },
)
