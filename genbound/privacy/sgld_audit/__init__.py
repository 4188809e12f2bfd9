"""`sgld-audit`: Theorem 10's bound from what the caller's own noisy training loop logged."""

from genbound.operations.operation import Experiment
from genbound.privacy.sgld_audit.report import report
from genbound.privacy.sgld_audit.schema import (
    SOURCE,
    SgldAuditRequest,
    SgldAuditResult,
    check,
    cost,
)

operation = Experiment(
    name="sgld-audit",
    version=3,
    topic="leaks",
    title="Audit a noisy training loop",
    statement="How much your own noisy training (SGLD or DP-SGD) overfits on average, from a log "
    "of its gradients. The expected gap is at most C·√(2·mean Σ f(η·Δ/(b·σ), ½)), summed over a "
    "pair's visits and averaged over pairs and runs, Δ being the logged norm of the member's "
    "gradient less the ghost's.",
    assumptions=[
        "Each run trains on one example of each pair, chosen by a fair coin.",
        "Each step is plain SGD plus Gaussian noise, on a schedule that ignores the data.",
        "The loss that is bounded lies in [0, loss_bound]; the training loss may be another.",
    ],
    source=SOURCE,
    request=SgldAuditRequest,
    result=SgldAuditResult,
    check=check,
    cost=cost,
    run=report,
    example={
        "n": 4,
        "pairs": [[0, 1, 2, 3, 2, 0, 3, 1], [3, 1, 0, 2, 1, 2, 0, 3], [1, 0, 3, 2, 3, 0, 1, 2]],
        "gradient_differences": [
            [0.9, 1.1, 0.7, 1.0, 0.4, 0.6, 0.5, 0.8],
            [1.0, 1.2, 0.8, 0.6, 0.7, 0.3, 0.5, 0.6],
            [1.1, 0.9, 0.9, 0.8, 0.4, 0.5, 0.9, 0.3],
        ],
        "step_size": 0.1,
        "noise": 0.25,
        "batch_size": 2,
        "gradient_bound": 1.0,
    },
)
