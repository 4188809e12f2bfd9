"""What a budget of information allows: an expected gap, an attack's rates, or a risk."""

from dataclasses import replace

import numpy as np

from genbound.numerics import (
    Values,
    guessing_chance,
    kl_upper,
    largest_advantage,
    maximum,
    minimum,
    round_down,
    round_up,
)
from genbound.numerics.notation import LN2
from genbound.operations.formula import AlternativeValue, BoundValues, Constraint

EXPECTED_GAP = "expected generalization gap"


def capped(cmi: Values, n: Values = 1.0) -> Values:
    """The n membership coins hold n·ln 2 nats in all."""
    return minimum(cmi, round_up(n * LN2))


def root_rate(information: Values, n: Values = 1.0) -> Values:
    """√(2·information/n), which does not underflow however small the information is."""
    return np.sqrt(2 / n) * np.sqrt(information)


def per_sample(cmi: Values, n: Values) -> Values:
    """cmi/n, never less, even when that underflows."""
    return cmi / n * (1 + 2.0**-51) + 5e-324 * (cmi > 0)


def fano(spread: Values, cmi: Values, n: Values = 1.0) -> AlternativeValue:
    """The gap is at most `spread` times the best advantage at guessing a coin, 2p − 1.

    Fano's inequality gives kl(p‖½) ≤ cmi/n. Eq. 5 relaxes that by Pinsker's inequality.
    """
    advantage = minimum(2 * guessing_chance(1.0, per_sample(cmi, n)) - 1, root_rate(cmi, n))
    note = "Inverts Fano's inequality exactly, where the paper relaxes it to a square root."
    return AlternativeValue("fano", round_up(spread * advantage), note)


def excess_risk(gap: BoundValues, optimization_error: Values | None) -> BoundValues:
    """Eq. 14 and 17: the expected excess risk is at most the gap plus the optimization error."""
    if optimization_error is None:
        return gap
    floor, ceiling = gap.floor, gap.ceiling

    def plus(figure: Values) -> Values:
        return round_up(figure + optimization_error)

    return replace(
        gap,
        value=plus(gap.value),
        published=gap.published + optimization_error,
        quantity="expected excess risk",
        terms={**gap.terms, "gap": gap.value, "optimization_error": optimization_error},
        alternatives=[other._replace(value=plus(other.value)) for other in gap.alternatives],
        floor=None if floor is None else lambda: plus(floor()),
        ceiling=None if ceiling is None else lambda last: plus(ceiling(last)),
    )


def most_true_positives(n: Values, cmi: Values, false_positive_rate: Values) -> Values:
    """The best recall of any attack on a model that holds `cmi` nats about n membership coins."""
    advantage = largest_advantage(false_positive_rate, 1 - false_positive_rate, per_sample(cmi, n))
    return minimum(round_up(false_positive_rate + advantage), 1.0)


def fewest_false_positives(n: Values, cmi: Values, true_positive_rate: Values) -> Values:
    """The lowest false-positive rate at which any attack can have this recall."""
    advantage = largest_advantage(1 - true_positive_rate, true_positive_rate, per_sample(cmi, n))
    return maximum(round_down(true_positive_rate - advantage), 0.0)


def risk_constraint(empirical_risk: Values, loss_bound: Values) -> Constraint:
    """The rule that a mean loss is at most the loss's bound."""
    message = "a mean loss cannot exceed `loss_bound`; give a share, not a percentage"
    return Constraint("empirical_risk", empirical_risk <= loss_bound, message)


def scaled_risk(share: Values, loss_bound: Values) -> Values:
    """A risk, from its share of the loss's bound, rounded up."""
    return minimum(round_up(share * loss_bound), loss_bound)


def kl_risk(empirical_risk: Values, budget: Values, loss_bound: Values) -> Values:
    """C times the largest p with kl(empirical_risk/C‖p) ≤ budget."""
    share = minimum(round_up(empirical_risk / loss_bound), 1.0)
    return scaled_risk(kl_upper(share, round_up(budget)), loss_bound)


def pinsker_risk(empirical_risk: Values, budget: Values, loss_bound: Values) -> Values:
    """`kl_risk` relaxed by Pinsker's inequality, kl(q‖p) ≥ 2(p − q)²."""
    return round_up(empirical_risk + loss_bound * np.sqrt(budget / 2))
