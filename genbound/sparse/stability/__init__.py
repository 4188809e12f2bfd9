"""`sparse-stability`: per sample, how much the dictionary may change before the code does."""

from genbound.bounds.theory.inputs import SPARSE_PAPER
from genbound.operations.operation import Experiment, Part, Progress, Sharded
from genbound.sparse.model import SMALL_EXAMPLE
from genbound.sparse.stability.report import merge
from genbound.sparse.stability.schema import (
    SparseStabilityRequest,
    SparseStabilityResult,
    cost,
    plan,
)


def run_shard(request: SparseStabilityRequest, rows: range, progress: Progress) -> Part:
    from genbound.sparse.stability.findings import certify_rows

    return certify_rows(request, rows, progress) if request.is_plain().holds else {}


operation = Experiment(
    name="sparse-stability",
    version=2,
    title="How far may the atoms change before the codes do?",
    topic="signals",
    rank=30,
    statement="Tells whether sparse codes, and predictions made from them, survive retraining or "
    "rounding the dictionary. Each sample gets a radius ε such that under every dictionary D̃ with "
    "‖D̃ − D‖₂ ≤ ε the exact code stays on a known set of atoms, with how far it can move and "
    "whether a prediction can flip. Rounding and the solver's own error are allowed for.",
    assumptions=(
        "Samples and atoms lie in the unit ball (checked).",
        "The codes are those of the plain LASSO or elastic net (checked).",
        "For Theorems 1 and 2 alone: l1 < 1 and l2 = 0 (checked), and the atoms of D̃ lie in the "
        "unit ball too.",
    ),
    source=f"{SPARSE_PAPER}, Theorems 1 and 2; the linear "
    "radius is derived in docs/derivations/stability.md",
    request=SparseStabilityRequest,
    result=SparseStabilityResult,
    check=SparseStabilityRequest.check,
    cost=cost,
    run=Sharded(plan=plan, run_shard=run_shard, merge=merge),
    example={
        **SMALL_EXAMPLE,
        "perturbation": 0.01,
        "weights": [1.0, 0.5, -1.0, 0.2],
    },
)
