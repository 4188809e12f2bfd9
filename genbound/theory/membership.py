"""The rates of any attack on a model that holds `cmi` nats about n membership coins."""

from genbound.numerics import Values, largest_advantage, maximum, minimum, round_down, round_up
from genbound.theory.information import per_sample


def most_true_positives(n: Values, cmi: Values, false_positive_rate: Values) -> Values:
    advantage = largest_advantage(false_positive_rate, 1 - false_positive_rate, per_sample(cmi, n))
    return minimum(round_up(false_positive_rate + advantage), 1.0)


def fewest_false_positives(n: Values, cmi: Values, true_positive_rate: Values) -> Values:
    advantage = largest_advantage(1 - true_positive_rate, true_positive_rate, per_sample(cmi, n))
    return maximum(round_down(true_positive_rate - advantage), 0.0)
