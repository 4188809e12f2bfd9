"""The gap of a predictive sparse coding model in any dimension: Theorem 4."""

import numpy as np
from pydantic import Field

from genbound.bounds.theory.inputs import SPARSE_PAPER, log_span
from genbound.bounds.theory.sparse_learning import (
    ASSUMED,
    INCOHERENT,
    MODEL_GAP,
    NO_RIDGE,
    LearningRequest,
    incoherent,
    log_grid_share,
    no_ridge,
    shared_parts,
)
from genbound.bounds.theory.stability import MARGIN_CONSTANT
from genbound.fields import Probability
from genbound.numerics import round_down, round_up
from genbound.numerics.notation import LN2
from genbound.operations.formula import BoundValues, Premise, statements
from genbound.operations.operation import BoundOperation

ENOUGH_SAMPLES = Premise("sample-size", "n ≥ 43/(margin²·l1).")
SECOND_SAMPLE = Premise(
    "second-sample",
    "`sparsity` and `margin` hold on the training samples and on n more, unlabeled, which played "
    "no part in learning or choosing the dictionary.",
)


class DimensionFreeRequest(LearningRequest):
    """A sparse-coding predictor, with margins also measured on unlabeled samples."""

    incoherence_2s: Probability = Field(
        description="A lower bound on μ_2s, or on μ_k if there are fewer than 2s atoms."
    )


def formula(request: DimensionFreeRequest) -> BoundValues:
    """Theorem 4's bound on the gap, which does not depend on the samples' dimension."""
    n, atoms, scale, parts = request.n, request.atoms, request.loss_bound, shared_parts(request)
    grids = log_grid_share(request.incoherence) + log_grid_share(request.incoherence_2s)
    price = parts.surprisal + grids + np.log(11 * atoms)
    ghosts = np.ceil(round_up(price / LN2))
    # Theorem 6. Lemmas 2 and 3 turn it into a Rademacher average of the loss.
    gaussian = 4 * parts.radius * atoms * np.sqrt(2 * request.sparsity / n) / request.incoherence_2s
    complexity = np.sqrt(8 * np.pi) * request.lipschitz * gaussian
    cover = atoms**2 * parts.entry_cover + parts.predictor_cover
    deviation = 4 * scale * np.sqrt(2 * (cover + ghosts * np.log(n) + price + LN2) / n)
    unstable = 8 * scale * ghosts / n
    # Lemma 13 needs only 30 where Theorem 1 has 43, so equality up to rounding is safely allowed.
    needed = np.ceil(round_down(MARGIN_CONSTANT / request.margin / request.margin / request.l1))

    # The formula that ends §5.2.
    printed_price = parts.surprisal + grids + np.log(7 * atoms)
    printed_cover = (atoms**2 + atoms) * np.log(8 * n) + atoms * np.log(parts.radius / 2)
    printed_root = np.sqrt(8 * (printed_cover + (np.log(n) + 1) * printed_price + LN2) / n)
    return BoundValues(
        value=round_up(complexity + deviation + unstable + parts.drift),
        published=complexity + scale * (printed_root + 8 * printed_price / n) + parts.drift,
        quantity=MODEL_GAP,
        trivial=scale,
        delta=request.delta,
        terms={
            "gaussian_average": round_up(gaussian),
            "complexity": complexity,
            "deviation": deviation,
            "unstable_ghosts": unstable,
            "drift": parts.drift,
            "radius": parts.radius,
            "n_needed": needed,
        },
        assumed=[*ASSUMED, SECOND_SAMPLE],
        checks=[
            request.check_size(ENOUGH_SAMPLES, needed),
            incoherent((request.incoherence > 0) & (request.incoherence_2s > 0)),
            no_ridge(request.l2),
        ],
        alternatives=[request.held_out()],
    )


operation = BoundOperation(
    name="dimension-free",
    title="Overfitting of a sparse-coding predictor, in any dimension",
    rank=180,
    statement="How much a linear predictor on sparse codes can overfit, however many features the "
    "samples have. With probability 1 − δ, a model whose codes are s-sparse with a margin on n ≥ "
    "43/(margin²λ) samples, and on n more, has a gap of order Lrk√s/(μ_2s·√n) + k·√(ln n/n).",
    assumptions=statements(ENOUGH_SAMPLES, INCOHERENT, NO_RIDGE, *ASSUMED, SECOND_SAMPLE),
    source=f"{SPARSE_PAPER}, Theorems 4 and 6, §5.2",
    request=DimensionFreeRequest,
    formula=formula,
    example={
        "n": 100_000_000,
        "atoms": 50,
        "sparsity": 5,
        "incoherence": 0.5,
        "incoherence_2s": 0.25,
        "margin": 0.02,
        "l1": 0.1,
        "radius": 2,
    },
    example_grid={"n": log_span(1e6, 1e14)},
    example_target=0.1,
)
