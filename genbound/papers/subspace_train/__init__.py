"""`subspace-train`: SGD or SGLD in a random subspace, with its information bounds by epoch."""

from collections.abc import Sequence

from genbound.bounds.theory.inputs import CMI_PAPER
from genbound.operations.operation import Experiment, Part, Progress, Sharded
from genbound.papers.subspace_train.schema import (
    Setup,
    SubspaceTrainRequest,
    SubspaceTrainResult,
    check,
    cost,
    plan,
)


def run_shard(request: SubspaceTrainRequest, trials: range, progress: Progress) -> Part:
    """Train the models of some of the trials."""
    from genbound.papers.subspace_train.trial import run_trials

    return run_trials(Setup(request), trials, progress)


def merge(request: SubspaceTrainRequest, parts: Sequence[Part]) -> SubspaceTrainResult:
    """Average the trials into the gap and its bounds, by epoch."""
    from genbound.papers.subspace_train.report import report

    return report(Setup(request), parts)


operation = Experiment(
    name="subspace-train",
    version=2,
    title="Training in a random subspace",
    statement="Trains a small classifier by noisy gradient descent, and estimates how much that "
    "overfits. It trains by w′ ← Proj(w′ − η·∇ + σε) in a uniformly random subspace, on n rows "
    "that are each paired with a ghost row, and estimates from the paths how much the model "
    "reveals about which row of a pair it saw. That bounds its expected generalization gap.",
    assumptions=[
        "The rows are independent draws from one distribution.",
        "The bounds are on the gap expected over the rows, the subspace and the noise, not on the "
        "gap of one trained model.",
        "Theorem 13 needs the ramp loss, a linear model and a step that does not expand distances.",
    ],
    source=f"{CMI_PAPER}, eq. 46, Theorems 10 and 13",
    request=SubspaceTrainRequest,
    result=SubspaceTrainResult,
    check=check,
    cost=cost,
    run=Sharded(plan=plan, run_shard=run_shard, merge=merge),
    keep=True,
    example={
        "data": {"dataset": "digits"},
        "labels": [4, 9],
        "n": 180,
        "subspace": 32,
        "epochs": 20,
        "batch_size": 60,
        "step_size": 10,
        "noise": 0.3,
        "trials": 40,
    },
)
