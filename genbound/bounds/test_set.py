"""The risk of a model, from its loss on held-out samples."""

from collections.abc import Iterator
from statistics import NormalDist
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from genbound.bounds.theory.information import kl_risk, pinsker_risk, risk_constraint, scaled_risk
from genbound.bounds.theory.inputs import (
    BOUNDED_LOSS,
    IID,
    Candidates,
    LossBound,
    given,
    log_span,
    surprisal,
)
from genbound.errors import InvalidInput
from genbound.fields import Count, Delta, Natural, NonNegative, Probability
from genbound.numerics import Values, clopper_pearson_upper, kl_upper, maximum, minimum, where
from genbound.operations.formula import (
    AlternativeValue,
    BoundRequest,
    BoundValues,
    Constraint,
    Premise,
    statements,
)
from genbound.operations.operation import POWER, BoundOperation
from genbound.operations.resources import Form

ASSUMED = (
    IID,
    BOUNDED_LOSS,
    Premise("held-out", "The samples played no part in training any of the candidates."),
)
_QUANTITY = "risk of this model"
# A rate such as 1 − 0.99 is off by a few roundings near 1. That much is forgiven, as long as it
# comes to a negligible part of one error.
_RATE_NOISE, _COUNT_NOISE = 2.0**-51, 1e-6


class HeldOutRequest(BoundRequest):
    """A test set's size, and the model's errors or mean loss on it."""

    n: Annotated[Count, Field(description="The number of held-out samples.")]
    errors: Natural | None = Field(None, description="How many of them the model got wrong.")
    error_rate: Probability | None = Field(
        None,
        description="In place of `errors`, their share of n; the count is rounded up. Use it to "
        "sweep or solve for n.",
    )
    empirical_risk: NonNegative | None = Field(
        None, description="In place of `errors`, the mean of any loss between 0 and `loss_bound`."
    )
    loss_bound: LossBound = 1.0
    delta: Delta = 0.05
    candidates: Candidates = 1

    def constraints(self) -> Iterator[Constraint]:
        yield self.exactly_one("errors", "error_rate", "empirical_risk")
        if self.errors is not None:
            yield Constraint(
                "errors", self.errors <= self.n, "there cannot be more errors than `n`"
            )
        if self.empirical_risk is not None:
            yield risk_constraint(self.empirical_risk, self.loss_bound)

    def microseconds(self) -> float:
        return 8.0

    @classmethod
    def restate(cls, fixed: dict[str, Any], unknown: str) -> dict[str, Any]:
        """A larger test set has more errors, so varying n holds their rate fixed."""
        if unknown != "n" or fixed.get("errors") is None:
            return fixed
        if fixed.get("n") is None and fixed["errors"] != 0:
            message = "the error rate is held fixed, so give `error_rate`, or the `n` of this count"
            raise InvalidInput("errors", message, code="ambiguous")
        observed = cls.parse({"n": 1, **fixed})
        observed.check_constraints()
        return {**fixed, "errors": None, "error_rate": given(observed.errors, 0) / observed.n}


def _count(error_rate: Values, n: Values) -> Values:
    """The fewest errors whose share of n is at least `error_rate`, rounding error aside."""
    errors = np.ceil(error_rate * n)
    errors = where(errors / n < error_rate, errors + 1, errors)
    noise = where(errors > 1, minimum(_RATE_NOISE, _COUNT_NOISE / n), 0.0)
    return where(error_rate - (errors - 1) / n <= noise, errors - 1, errors)


def _limit(request: HeldOutRequest, errors: Values, n: Values) -> Values:
    share = clopper_pearson_upper(errors, n, request.delta, request.candidates)
    return scaled_risk(share, request.loss_bound)


def _ceiling(request: HeldOutRequest, last_errors: Values, most_errors: Values) -> Values:
    """The most that the limit can be from n to an n with `last_errors`: the better of two bounds.

    The limit rises with the errors and falls with n. And by Zubkov and Serov (2013) it is at most a
    kl inversion of one more error. `most_errors` caps the count, and its share of n never rises.
    """
    n, delta = request.n, min(request.delta / request.candidates, 0.5)
    budget = NormalDist().inv_cdf(delta) ** 2 / (2 * n) if delta > 1e-300 else np.inf
    smooth = scaled_risk(kl_upper((most_errors + 1) / n, budget), request.loss_bound)
    return minimum(_limit(request, minimum(last_errors, n), n), smooth)


def formula(request: HeldOutRequest) -> BoundValues:
    """The upper confidence limit on the model's risk."""
    n, scale = request.n, request.loss_bound
    rate: Values = request.error_rate
    budget = surprisal(request.delta, request.candidates) / n
    if request.empirical_risk is not None:
        observed = request.empirical_risk
        value, terms = kl_risk(observed, budget, scale), {}
        source, alternatives = "Hoeffding (1963), Theorem 1, inverted", []
    else:
        errors = _count(rate, n) if request.errors is None else request.errors
        observed = errors / n * scale
        value, terms, source = _limit(request, errors, n), {"errors": errors}, None
        note = "The Chernoff bound, which holds for any bounded loss with this mean."
        alternatives = [AlternativeValue("kl-inversion", kl_risk(observed, budget, scale), note)]
    hoeffding = AlternativeValue(
        "hoeffding", pinsker_risk(observed, budget, scale), "The textbook bound."
    )
    return BoundValues(
        value=value,
        quantity=_QUANTITY,
        trivial=scale,
        delta=request.delta,
        terms={**terms, "empirical_risk": observed, "gap": value - observed},
        assumed=ASSUMED,
        alternatives=[*alternatives, hoeffding],
        source=source,
        floor=None if rate is None else lambda: minimum(_limit(request, rate * n, n), value),
        ceiling=None
        if rate is None
        else lambda last: _ceiling(request, _count(rate, last), rate * n + 1),
    )


def on_a_fresh_draw(request: HeldOutRequest) -> BoundValues | None:
    """The bound that a new test set meets with chance POWER, if `error_rate` is the true risk."""
    if request.error_rate is None:
        return None
    rate, deviations = request.error_rate, NormalDist().inv_cdf(POWER)

    def most(n: Values) -> Values:
        """The count's quantile is at most this, rounded up, and within 3 of that.

        That follows from Zubkov and Serov's bounds, with Bernstein's on the divergence.
        """
        return n * rate + deviations * np.sqrt(n * rate * (1 - rate)) + deviations**2 / 3

    def quantile(n: Values) -> Values:
        errors = minimum(np.ceil(most(n)), n)
        for _ in range(3):
            fewer = maximum(errors - 1, 0.0)
            errors = where(clopper_pearson_upper(fewer, n, POWER) >= rate, fewer, errors)
        return errors

    return BoundValues(
        value=_limit(request, quantile(request.n), request.n),
        quantity=_QUANTITY,
        trivial=request.loss_bound,
        ceiling=lambda last: _ceiling(request, quantile(last), most(request.n) + 1),
    )


FORMS = (
    Form(title="I have a count of errors", fields=["errors"], example={"n": 10_000, "errors": 84}),
    Form(
        title="I have an error rate",
        fields=["error_rate"],
        example={"n": 10_000, "error_rate": 0.005},
    ),
    Form(
        title="I have the mean of a bounded loss",
        fields=["empirical_risk", "loss_bound"],
        example={"n": 10_000, "empirical_risk": 0.12, "loss_bound": 1},
    ),
)

operation = BoundOperation(
    name="test-set",
    version=2,
    title="Error rate from a test set, and the size that a target needs",
    topic="test-size",
    rank=10,
    statement="How high a model's true error can be, given its errors on held-out samples. To find "
    "how many samples you need, give the error rate that you expect, and solve for n. "
    "With probability 1 − δ the risk is at most the one-sided Clopper–Pearson limit of "
    "the errors on n held-out samples. For the mean of a bounded loss it is at most the largest p "
    "with kl(mean‖p) ≤ ln(1/δ)/n. Candidates compared on the same samples share δ.",
    assumptions=statements(*ASSUMED),
    source="Clopper and Pearson (1934)",
    request=HeldOutRequest,
    formula=formula,
    on_a_fresh_draw=on_a_fresh_draw,
    example=FORMS[0].example,
    forms=FORMS,
    main=("errors", "error_rate", "empirical_risk", "loss_bound", "delta", "candidates"),
    example_grid={"n": log_span(100, 1e6)},
    example_target=0.01,
)
