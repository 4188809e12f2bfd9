"""The gap of a predictive sparse coding model when the dimension is modest: Theorem 3."""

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
from genbound.fields import Count
from genbound.numerics import round_up
from genbound.numerics.notation import LN2
from genbound.operations.formula import BoundValues, Premise, statements
from genbound.operations.operation import BoundOperation

ENOUGH_SAMPLES = Premise("sample-size", "n > 387/(margin²·l1).")
FEW_ATOMS = Premise("sparsity", "`sparsity` is at most `dimension`.")
_FEWER_ATOMS = (
    "`sparsity` exceeds `dimension`, and more atoms than dimensions are never independent: "
    "raise `l1` until the codes are sparser."
)
SPARSE = Premise("sparse", "`sparsity` and `margin` hold on every training sample.")


class OvercompleteRequest(LearningRequest):
    """A sparse-coding predictor, and the dimension of its samples."""

    dimension: Count = Field(description="d: the dimension of a sample.")


def formula(request: OvercompleteRequest) -> BoundValues:
    """Theorem 3's bound on the gap."""
    n, atoms, scale = request.n, request.atoms, 2 * request.loss_bound
    parts, entries = shared_parts(request), request.dimension * atoms
    price = parts.surprisal + np.log(2 * np.pi**2 * atoms / 3) + log_grid_share(request.incoherence)
    cover = entries * parts.entry_cover
    deviation = scale * np.sqrt(2 * (cover + parts.predictor_cover + price) / n)
    # The permutation argument leaves this many ghosts without a margin.
    ghosts = (cover + price) / LN2
    unstable = scale * np.ceil(round_up(ghosts)) / n
    threshold = 387 / request.margin / request.margin / request.l1
    needed = np.floor(round_up(threshold)) + 1

    # The formula that ends Appendix D.
    printed_cover = (entries + atoms) * np.log(8 * n) + atoms * np.log(parts.radius / 2)
    printed_ghosts = entries * np.log(8 * threshold) + np.log(2 * n + 1) + price
    printed = scale * (np.sqrt(2 * (printed_cover + price) / n) + printed_ghosts / n)
    return BoundValues(
        value=round_up(deviation + unstable + parts.drift),
        published=printed + parts.drift,
        quantity=MODEL_GAP,
        trivial=request.loss_bound,
        delta=request.delta,
        terms={
            "deviation": deviation,
            "unstable_ghosts": unstable,
            "drift": parts.drift,
            "radius": parts.radius,
            "n_needed": needed,
        },
        assumed=[*ASSUMED, SPARSE],
        checks=[
            request.check_size(ENOUGH_SAMPLES, needed),
            FEW_ATOMS.check(request.sparsity <= request.dimension, _FEWER_ATOMS),
            incoherent(request.incoherence > 0),
            no_ridge(request.l2),
        ],
        alternatives=[request.held_out()],
        # Without the rounding of `ghosts`, each part falls with n.
        floor=lambda: deviation + scale * ghosts / n + parts.drift,
        ceiling=lambda _: round_up(deviation + scale * (ghosts + 1) / n + parts.drift),
    )


operation = BoundOperation(
    name="overcomplete",
    version=2,
    title="Overfitting of a sparse-coding predictor, in few dimensions",
    rank=170,
    statement="How much a linear predictor on sparse codes can overfit, when the samples have few "
    "features. With probability 1 − δ, every dictionary and linear predictor whose codes are "
    "s-sparse with a margin on n > 387/(margin²λ) samples has a gap of order √(dk·ln n/n).",
    assumptions=statements(ENOUGH_SAMPLES, FEW_ATOMS, INCOHERENT, NO_RIDGE, *ASSUMED, SPARSE),
    source=f"{SPARSE_PAPER}, Theorem 3 and Appendix D",
    request=OvercompleteRequest,
    formula=formula,
    example={
        "n": 100_000_000,
        "dimension": 20,
        "atoms": 50,
        "sparsity": 5,
        "incoherence": 0.5,
        "margin": 0.02,
        "l1": 0.1,
        "radius": 2,
    },
    example_grid={"n": log_span(1e6, 1e12)},
    example_target=0.01,
)
