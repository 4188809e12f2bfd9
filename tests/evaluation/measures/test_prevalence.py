import numpy as np
import pytest
from sklearn import metrics

from genbound.evaluation.measures import AtPrevalence, Proportion
from genbound.evaluation.prevalence import Prevalence
from genbound.fields import Model
from tests.evaluation.measures.misses import assert_covers, limits
from tests.refusals import refused

ORACLES = {
    "precision": metrics.precision_score,
    "npv": lambda *pair, **weights: metrics.precision_score(*pair, pos_label=0, **weights),
    "f1": metrics.f1_score,
    "accuracy": metrics.accuracy_score,
    "error": metrics.zero_one_loss,
    "selection_rate": lambda _, predicted, sample_weight: predicted @ sample_weight,
}


def true_value(metric, recall, rate, prevalence):
    weights = np.repeat([prevalence, 1 - prevalence], 2) * [recall, 1 - recall, rate, 1 - rate]
    return ORACLES[metric]([1, 1, 0, 0], np.array([1, 0, 1, 0]), sample_weight=weights)


@pytest.mark.parametrize("metric", ORACLES)
def test_each_metric_is_that_of_the_reweighted_rows_and_is_covered(metric):
    rng, truth = np.random.default_rng(0), true_value(metric, 0.8, 0.05, 0.1)

    def measure(hits, alarms):
        return AtPrevalence(metric, Proportion(hits, 20), Proportion(alarms, 60), (0.1, 0.1))

    assert measure(16, 3).estimate == pytest.approx(truth)
    assert_covers(lambda: measure(*rng.binomial([20, 60], [0.8, 0.05])), truth, draws=100)


@pytest.mark.parametrize("metric", ORACLES)
def test_the_limits_for_a_range_hold_at_every_prevalence_in_it(metric):
    parts = Proportion(80, 100), Proportion(5, 100)
    each = [limits(AtPrevalence(metric, *parts, (at, at))) for at in np.linspace(0.01, 0.9, 30)]
    assert limits(AtPrevalence(metric, *parts, (0.01, 0.9))) == (np.min(each), np.max(each))


def test_precision_is_not_measured_where_nothing_is_predicted_positive():
    found = AtPrevalence("precision", Proportion(0, 10), Proportion(0, 10), (0.1, 0.1))
    assert (found.estimate, limits(found)) == (None, (0, 1))


class Request(Model):
    prevalence: Prevalence = None


@pytest.mark.parametrize("wrong", [0, 5, [0.3, 0.1], [0.1, 1.0]])
def test_a_prevalence_lies_strictly_between_0_and_1_with_its_ends_in_order(wrong):
    assert Request.parse({"prevalence": [0.1, 0.3]}).prevalence == [0.1, 0.3]
    with refused("out_of_range", "prevalence"):
        Request.parse({"prevalence": wrong})


def test_a_plan_for_a_range_is_that_for_its_worse_end():
    parts = Proportion(80, 100), Proportion(10, 100)
    ranged, single = (AtPrevalence("precision", *parts, (0.1, high)) for high in (0.5, 0.1))
    growth = single.growth_to_decide("lower", 0.05, 0.42)
    assert ranged.growth_to_decide("lower", 0.05, 0.42) == growth > 1
