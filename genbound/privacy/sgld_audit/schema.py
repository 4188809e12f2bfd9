"""What a noisy training loop logged, the mistakes in it to refuse, and the answer."""

import math
from typing import Annotated, Literal

from pydantic import Field

from genbound.bounds.premises.held_out import LossBound
from genbound.bounds.premises.verdicts import AuditResult, NumberOrArray, check_losses, extent
from genbound.bounds.theory.inputs import CMI_PAPER
from genbound.data.arrays import Array
from genbound.data.needs import SameColumnsAs, SameRowsAs
from genbound.errors import InvalidInput
from genbound.fields import Count, Delta, Model, NonNegative
from genbound.operations.operation import Cost
from genbound.privacy.supersample import MAX_RUNS, check_indices
from genbound.results import Bound, Estimate, Plot, Series

SOURCE = f"{CMI_PAPER}, Theorem 10"
LARGEST = 1e60
# Norms logged in single precision pass their limit by about this factor.
_CLIP_SLACK = 1 + 1e-5
_ByVisit = Annotated[NumberOrArray | None, SameRowsAs("pairs"), SameColumnsAs("pairs")]
_EACH = " A number, a list with an entry for each visit of a run, or an array like `pairs`."


class SgldAuditRequest(Model):
    """A log of noisy training: each visit to a pair of rows, and the noise at that step."""

    n: Annotated[Count, Field(le=10**9)] = Field(description="The number of pairs.")
    pairs: Array = Field(
        description="Runs × visits: the index of the pair at each visit. If the runs differ in "
        "length, one list of all their visits, with `run`."
    )
    gradient_differences: Annotated[Array, SameRowsAs("pairs"), SameColumnsAs("pairs")] = Field(
        description="Like `pairs`: the norm of the member's gradient less the ghost's, each of "
        "one example's own loss, after any clipping and before dividing by the batch size."
    )
    run: Annotated[Array | None, SameRowsAs("pairs")] = Field(
        None, description="For a list of visits: the number of each one's run."
    )
    step_size: _ByVisit = Field(None, description="The learning rate." + _EACH)
    noise: _ByVisit = Field(
        None, description="The standard deviation of the noise added to each weight." + _EACH
    )
    batch_size: _ByVisit = Field(
        None, description="What the batch's summed gradient is divided by." + _EACH
    )
    noise_multiplier: _ByVisit = Field(
        None,
        description="For DP-SGD, with `gradient_bound`, in place of `step_size`, `noise` and "
        "`batch_size`." + _EACH,
    )
    gradient_bound: Annotated[NonNegative, Field(ge=1 / LARGEST, le=LARGEST)] | None = Field(
        None, description="The norm to which each example's gradient is clipped."
    )
    optimizer: Literal["sgld", "sgd", "momentum", "adam", "adamw", "rmsprop", "other"] = Field(
        "sgld", description="The theorem covers `sgld` and `sgd`, both meaning plain noisy steps."
    )
    momentum: NonNegative = Field(0.0, description="The theorem covers only 0.")
    losses: Array | None = Field(
        None,
        description="Runs × n × 2: each final model's losses on the pairs. They tighten the bound.",
    )
    loss_bound: LossBound = None
    delta: Annotated[Delta, Field(ge=1e-12)] = 0.05

    @property
    def largest_loss(self) -> float:
        """Without a `loss_bound`, the bound is for a loss between 0 and 1, such as the error."""
        return self.loss_bound or 1.0


class ExposedPair(Model):
    """A pair of rows whose visits reveal much about which of the two was trained on."""

    pair: int
    information: float = Field(description="Its visits' nats, averaged over the runs; not capped.")


class SgldAuditResult(AuditResult):
    """A bound on the expected gap, and the pairs that add most to it."""

    bound: Bound = Field(
        description="Estimated from several runs; from one run, the worst case of `sgld`."
    )
    runs: int | None = Field(None, description="The runs in the log, if the theorem applies.")
    information: Estimate | None = Field(None, description="The nats revealed about one pair.")
    most_exposed: list[ExposedPair] = Field([], description="The pairs that reveal the most.")
    curve: Series | None = Field(None, description="Theorem 10's figure as training goes on.")

    def plots(self) -> dict[str, Plot]:
        if self.curve is None:
            return {}
        plot = Plot(
            title="The bound during training",
            x_label="Share of each run's visits",
            y_label="Bound on the expected gap",
            series=[self.curve],
        )
        return {"bound": plot}


def cost(request: SgldAuditRequest) -> Cost:
    """About how much time and memory a request takes."""
    shape = request.pairs.shape
    runs = math.prod(shape[:-1]) if request.run is None else extent(request.run)[1] + 1
    visits, losses = math.prod(shape), math.prod(request.losses.shape) if request.losses else 0
    return Cost(
        0.3 + 2e-7 * visits + 6e-5 * min(runs, visits) + 1e-8 * losses,
        3e8 + (64 + 64 / runs) * visits + 20 * losses,
    )


def check(request: SgldAuditRequest) -> None:
    """Refuse what is wrong with a request, before any work starts."""
    _check_visits(request)
    _check_schedule(request)
    greatest, limit = extent(request.gradient_differences)[1], request.gradient_bound
    if limit is not None and greatest > 2 * limit * _CLIP_SLACK:
        raise InvalidInput(
            "gradient_differences",
            f"holds {greatest:.6g}, but gradients clipped to {limit:.6g} differ by at most twice "
            "that; log the clipped gradients' difference, or correct `gradient_bound`",
            code="out_of_range",
        )
    if request.losses is not None:
        if request.losses.shape[1:] != (request.n, 2):
            raise InvalidInput(
                "losses",
                f"has shape {request.losses.shape}; give runs × {request.n:,} × 2",
                code="wrong_shape",
            )
        check_losses(request.losses, request.loss_bound)


def _check_visits(request: SgldAuditRequest) -> None:
    shape = request.pairs.shape
    if len(shape) > 2:
        raise InvalidInput(
            "pairs",
            f"has shape {shape}; give runs × visits, or a list with `run`",
            code="wrong_shape",
        )
    if request.gradient_differences.shape != shape:
        raise InvalidInput(
            "gradient_differences",
            f"has shape {request.gradient_differences.shape}, but `pairs` has {shape}; give one "
            "norm for each visit, with the axes in the same order",
            code="wrong_shape",
        )
    _check_range(request.gradient_differences, "gradient_differences", 0.0)
    check_indices(request.pairs, "pairs", request.n, "the index of the pair, not of the data's row")
    if request.run is not None:
        if len(shape) > 1 or request.run.shape != shape:
            raise InvalidInput(
                "run",
                "goes with a list of visits, and needs one entry for each",
                code="wrong_shape",
            )
        check_indices(request.run, "run", MAX_RUNS, "the number of each visit's run")
    if len(shape) == 2 and (shape[0] > MAX_RUNS or shape[1] < min(shape[0], request.n)):
        raise InvalidInput(
            "pairs",
            f"reads as {shape[0]:,} runs of {shape[1]:,} visits, so its axes look swapped; "
            "transpose it, or give one list of visits with `run`",
            code="wrong_shape",
        )


def _check_schedule(request: SgldAuditRequest) -> None:
    plain, private = ["step_size", "noise", "batch_size"], request.noise_multiplier is not None
    if private and request.gradient_bound is None:
        raise InvalidInput(
            "gradient_bound",
            "is needed with `noise_multiplier`: the clipping norm",
            code="required",
        )
    for name in plain:
        if (getattr(request, name) is None) != private:
            cause = "does not go with" if private else "is needed, unless you give"
            raise InvalidInput(
                name, f"{cause} `noise_multiplier`; give one form or the other", code="conflict"
            )
    shape = request.pairs.shape
    for name in ["noise_multiplier"] if private else plain:
        array = getattr(request, name)
        if array.shape not in [(1,), shape[-1:], shape]:
            raise InvalidInput(
                name,
                f"has shape {array.shape}, but `pairs` has {shape}; give one number, or one for "
                "each visit (not each step)",
                code="wrong_shape",
            )
        _check_range(array, name, 1.0 if name == "batch_size" else 0.0)


def _check_range(array: Array, field: str, lowest: float) -> None:
    least, greatest = extent(array)
    if least < lowest or greatest > LARGEST:
        found = least if least < lowest else greatest
        raise InvalidInput(
            field,
            f"holds {found:.6g}; give values from {lowest:g} to {LARGEST:g}",
            code="out_of_range",
        )
