"""`convex-simulation`: the paper's counter-examples, with the true gap beside each bound."""

from genbound.bounds.theory.inputs import CMI_PAPER
from genbound.operations.operation import Experiment, Sharded, lazy
from genbound.papers.convex_simulation.schema import (
    ConvexSimulationRequest,
    ConvexSimulationResult,
    check,
    cost,
    plan,
)

operation = Experiment(
    name="convex-simulation",
    title="Convex counter-examples",
    statement="Simulates problems on which the classical bound from conditional mutual information "
    "(CMI) fails, and the paper's does not. For each n, it gives the true expected gap of a "
    "learner, the classical CMI bound, and Theorem 1 and Corollary 1 from the measured loss "
    "spread, CMI and distortion of the model compressed by JL(d, c, ν), with the closed forms and "
    "the fitted rates.",
    assumptions=[
        "Points have norm 1, and models lie in the ball of radius R.",
        "Bounds from measured terms are Monte Carlo estimates. The terms are averaged before the "
        "root is taken, and a CMI that is not enumerated is replaced by an upper limit.",
    ],
    source=f"{CMI_PAPER}, eq. 6, Theorems 1 to 3 and 7, Corollary 1, Proposition 1 and §4.3",
    request=ConvexSimulationRequest,
    result=ConvexSimulationResult,
    check=check,
    cost=cost,
    run=Sharded(
        plan=plan,
        run_shard=lazy("genbound.papers.convex_simulation.trials:simulate"),
        merge=lazy("genbound.papers.convex_simulation.report:report"),
    ),
    example={"problem": "linear", "n": [8, 16, 32, 64, 128], "trials": 200},
)
