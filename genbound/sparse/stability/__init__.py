"""`sparse-stability`: whether sparse codes survive a change of the dictionary."""

from genbound.bounds.theory.inputs import IID, SPARSE_PAPER
from genbound.operations.operation import Experiment, Sharded, lazy
from genbound.sparse.model import SMALL_EXAMPLE
from genbound.sparse.stability.schema import (
    HELD_OUT,
    ONE_PENALTY,
    SparseStabilityRequest,
    SparseStabilityResult,
    cost,
    plan,
)

operation = Experiment(
    name="sparse-stability",
    version=3,
    title="Do the codes survive a change of the dictionary?",
    topic="signals",
    rank=30,
    statement="Tells whether sparse codes, and predictions made from them, survive rounding or "
    "retraining the dictionary. Given the second dictionary and held-out samples, it certifies the "
    "share of new samples whose code keeps its atoms and whose prediction holds, and how far codes "
    "move. Each sample also gets a radius ε: under every dictionary D̃ with ‖D̃ − D‖₂ ≤ ε, its "
    "exact code stays on a known set of atoms.",
    assumptions=(
        f"For the limits on new samples: {IID.statement} {HELD_OUT.statement}",
        f"For the radii (checked): {ONE_PENALTY.statement}",
        "For Theorems 1 and 2 alone (checked): codes may be negative, l2 = 0, and l1 < 1 once "
        "samples and atoms are scaled into the unit ball. The atoms of D̃ must lie there too.",
    ),
    source=f"{SPARSE_PAPER}, Theorems 1 and 2; the linear "
    "radius and the limits on new samples are derived in docs/derivations/stability.md",
    request=SparseStabilityRequest,
    result=SparseStabilityResult,
    check=SparseStabilityRequest.check,
    cost=cost,
    run=Sharded(
        plan=plan,
        run_shard=lazy("genbound.sparse.stability.findings:examine_rows"),
        merge=lazy("genbound.sparse.stability.report:merge"),
    ),
    main=("dictionary", "l1", "second_dictionary", "match_atoms", "perturbation", "weights"),
    example={
        **SMALL_EXAMPLE,
        "perturbation": 0.01,
        "weights": [1.0, 0.5, -1.0, 0.2],
    },
)
