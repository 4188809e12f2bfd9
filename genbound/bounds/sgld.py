"""The expected gap of noisy gradient descent: Theorem 10."""

import numpy as np

from genbound.bounds.theory.information import EXPECTED_GAP, root_rate
from genbound.bounds.theory.inputs import BOUNDED_LOSS, CMI_PAPER, IID, log_span
from genbound.bounds.theory.langevin import TRAINING, LangevinRequest
from genbound.numerics import log_normal_within, past_underflow, round_up, run_information
from genbound.operations.formula import AlternativeValue, BoundValues, Premise, statements
from genbound.operations.operation import BoundOperation

NOISY = Premise("noise", "Every step that moves the model adds noise.")
ASSUMED = (IID, BOUNDED_LOSS, *TRAINING)


def formula(request: LangevinRequest) -> BoundValues:
    """Theorem 10's bound on the expected gap, from what each noisy step reveals."""
    schedule = request.schedule()
    information = run_information(*schedule, 1.0, 0.0)
    moving = schedule.sensitivity > 0
    separations = np.where(moving, past_underflow(schedule.sensitivity / schedule.noise, True), 0)
    # The steps compose to one Gaussian observation at this separation (Dong, Roth and Su 2022).
    separation = round_up(np.hypot.reduce(separations, axis=-1) * np.sqrt(schedule.repeats), 1e-11)
    variation = np.exp(log_normal_within(separation / 2))
    noisy = ((schedule.noise > 0) | ~moving).all(axis=-1)
    return BoundValues(
        value=round_up(request.loss_bound * root_rate(information)),
        quantity=EXPECTED_GAP,
        trivial=request.loss_bound,
        terms={"information": information, "separation": separation},
        assumed=ASSUMED,
        checks=[NOISY.check(noisy, "Use a positive `noise`, or `lossy-sgld`, which covers SGD.")],
        alternatives=[
            AlternativeValue(
                "gaussian-composition",
                round_up(request.loss_bound * variation),
                "The total variation between runs that differ in one sample.",
            )
        ],
    )


operation = BoundOperation(
    name="sgld",
    version=2,
    title="Expected overfitting of noisy gradient descent",
    rank=140,
    statement="How much gradient descent with added noise (SGLD) overfits on average, from its "
    "settings alone. In a subspace or not, it has an expected gap of at most C·√(2·min(ln 2, Σ "
    "f(2ηG/(bσ), ½))), summed over the epochs. σ is a standard deviation.",
    assumptions=statements(NOISY, *ASSUMED),
    source=f"{CMI_PAPER}, Theorem 10",
    request=LangevinRequest,
    formula=formula,
    example={"epochs": 10, "batch_size": 100, "step_size": 0.1, "noise": 0.05, "gradient_bound": 1},
    example_grid={"noise": log_span(0.001, 1), "epochs": [1, 10, 100]},
    example_target=0.01,
    unknown="noise",
)
