"""The expected gap of gradient descent with little or no noise: Theorem 13."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from genbound.bounds.theory.information import EXPECTED_GAP, root_rate
from genbound.bounds.theory.inputs import (
    BOUNDED_LOSS,
    CMI_PAPER,
    IID,
    SampleSize,
    Scale,
    given,
    log_span,
)
from genbound.bounds.theory.langevin import TRAINING, Amount, LangevinRequest, path_distortion
from genbound.fields import Count, NonNegative
from genbound.numerics import (
    best_perturbation,
    geometric_sum,
    minimum,
    round_up,
    run_information,
    where,
)
from genbound.numerics.noisy_steps import SEARCH_EVALUATIONS
from genbound.operations.formula import (
    AlternativeValue,
    BoundValues,
    Constraint,
    Premise,
    no_ceiling,
    statements,
)
from genbound.operations.operation import BoundOperation

NON_EXPANSIVE = Premise("contraction", "The contraction α is at most 1.")
ASSUMED = (
    IID,
    BOUNDED_LOSS,
    Premise("lipschitz-loss", "The loss that is evaluated is Lipschitz in the weights: not 0-1."),
    Premise("contractive-steps", "A gradient step stretches no distance by more than α."),
    *TRAINING,
)
PROJECTED = Premise("projection", "Every step ends by projecting onto the ball of `radius`.")


class LossyRequest(LangevinRequest):
    """A run of gradient descent in a subspace, whose noise may be small or zero."""

    n: SampleSize
    subspace: Count = Field(description="d: the number of weights that are trained.")
    lipschitz: Scale = Field(1.0, description="The evaluated loss's Lipschitz constant.")
    contraction: NonNegative = Field(1.0, description="α of Assumption 12; 1 is non-expansive.")
    radius: Scale | None = Field(
        None,
        description="Only if every step projects onto a ball, its radius. Earlier steps are then "
        "partly forgotten.",
    )
    perturbation: Amount | None = Field(
        None, description="ν: the noise added in the analysis alone. By default the best is found."
    )

    def constraints(self) -> Iterator[Constraint]:
        yield from super().constraints()
        yield Constraint(
            "batch_size", self.batch_size <= self.n, "a batch cannot be larger than `n`"
        )

    def microseconds(self) -> float:
        evaluations = 3 + SEARCH_EVALUATIONS if self.perturbation is None else 3
        return super().microseconds() * evaluations


def formula(request: LossyRequest) -> BoundValues:
    """Theorem 13's bound on the expected gap, through a noisier run that stays close to it."""
    schedule, scale = request.schedule(given(request.radius, np.inf)), request.loss_bound
    batches = request.n // request.batch_size
    weight = geometric_sum(np.log(minimum(request.contraction, 1.0)), request.epochs * batches)
    # The distortion for each unit of a ν that is the same at every step.
    slope = path_distortion(request.lipschitz, request.subspace, weight)
    perturbation = request.perturbation
    if perturbation is None:
        perturbation = best_perturbation(*schedule, batches, slope / scale)
    information = run_information(*schedule, batches, perturbation)
    rate, distortion = scale * root_rate(information), slope * perturbation
    lossless = scale * root_rate(run_information(*schedule, batches, 0.0))
    contracts = request.contraction <= 1
    # Scaling the algorithm's own noise from σ up to σ̂ moves each step by only σ̂ − σ.
    quietest = schedule.noise.min(axis=-1)
    shrink = where(
        perturbation > 0, perturbation / (np.hypot(quietest, perturbation) + quietest), 0
    )
    return BoundValues(
        ceiling=no_ceiling,
        value=round_up(rate + distortion),
        quantity=EXPECTED_GAP,
        trivial=request.loss_bound,
        terms={
            "perturbation": perturbation,
            "steps": request.epochs * batches,
            "information": information,
            "rate": rate,
            "distortion": distortion,
        },
        assumed=ASSUMED if request.radius is None else [*ASSUMED, PROJECTED],
        checks=[NON_EXPANSIVE.check(contracts, "Lower the step size until α ≤ 1, or use `sgld`.")],
        alternatives=[
            AlternativeValue("lossless", round_up(lossless), "ν = 0, which needs no contraction."),
            AlternativeValue(
                "shared-noise",
                where(contracts, round_up(rate + distortion * shrink), np.nan),
                "The same ν, with the perturbed path reusing the algorithm's own noise.",
            ),
        ],
    )


operation = BoundOperation(
    name="lossy-sgld",
    version=2,
    title="Expected overfitting of gradient descent with little or no noise",
    rank=150,
    statement="How much gradient descent overfits on average, even if it adds no noise itself. "
    "Adding noise ν in the analysis alone bounds the expected gap by the rate of Theorem 10 at "
    "√(σ² + ν²), less what projection forgets, plus the distortion 2√2·L·Γ((d+1)/2)/Γ(d/2)·Σ "
    "ν·α^(T−t). An epoch has ⌊n/b⌋ steps.",
    assumptions=statements(NON_EXPANSIVE, *ASSUMED),
    source=f"{CMI_PAPER}, Theorem 13 and Lemma 6",
    request=LossyRequest,
    formula=formula,
    example={
        "n": 10_000,
        "epochs": 10,
        "batch_size": 1000,
        "step_size": 0.1,
        "noise": 0,
        "gradient_bound": 1,
        "subspace": 16,
        "contraction": 0.9,
    },
    example_grid={"step_size": log_span(0.001, 1), "contraction": [0.9, 1]},
    example_target=0.1,
    unknown="step_size",
)
