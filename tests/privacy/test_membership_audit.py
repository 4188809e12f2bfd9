from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import binomtest, hypergeom, mannwhitneyu, norm
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.neighbors import KNeighborsClassifier

from genbound.privacy.leak_test import hypergeometric_tail, weigh
from genbound.privacy.roc import Scores
from tests import running
from tests.refusals import refused


def audit(members, nonmembers, higher_is_member=True, **fields):
    return running.run(
        "membership-audit",
        member_scores=members,
        nonmember_scores=nonmembers,
        higher_is_member=higher_is_member,
        **fields,
    )


def rarely(misses, trials, delta):
    return binomtest(int(misses), trials, delta, "greater").pvalue > 0.01


SMALL_LISTS = st.lists(st.integers(0, 6), min_size=1, max_size=30)


@pytest.mark.slow
@given(SMALL_LISTS, SMALL_LISTS, st.booleans())
def test_the_curve_and_its_area_agree_with_scikit_learn(members, nonmembers, higher):
    result = audit(members, nonmembers, higher, false_positive_rates=[0.1, 0.5])
    truth = np.r_[np.ones(len(members)), np.zeros(len(nonmembers))]
    scores = np.r_[members, nonmembers] * (1 if higher else -1)
    assert result.auc == pytest.approx(roc_auc_score(truth, scores))
    assert np.trapezoid(result.roc.y, result.roc.x) == pytest.approx(result.auc)
    if min(len(members), len(nonmembers)) > 1:
        wins = (np.sign(np.subtract.outer(members, nonmembers)) + 1) / 2
        variance = sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))
        assert result.auc_standard_error == pytest.approx(np.sqrt(variance))
    false, true, _ = roc_curve(truth, scores, drop_intermediate=False)
    for point in result.operating_points:
        assert point.true_positive_rate == true[false <= point.false_positive_rate].max()
        assert point.interval[0] <= point.true_positive_rate <= point.interval[1]
        beyond = np.greater if higher else np.less
        assert beyond(members, point.threshold).mean() == point.true_positive_rate


@pytest.mark.parametrize(
    ("draw", "members", "nonmembers"),
    [
        (lambda rng, n: rng.standard_normal(n), 500, 500),
        (lambda rng, n: rng.integers(2, size=n), 500, 500),
        (lambda rng, n: rng.poisson(0.02, n), 30, 2000),
        (lambda rng, n: rng.integers(5, size=n), 12, 9),
    ],
    ids=["continuous", "two values", "mostly one value", "few and tied"],
)
@pytest.mark.slow
def test_pure_noise_leaks_in_at_most_delta_of_a_thousand_trials(draw, members, nonmembers):
    rng = np.random.default_rng(0)
    trials = [(draw(rng, members), draw(rng, nonmembers)) for _ in range(1000)]
    leaks = [weigh(Scores.of(*groups, 1.0)).p_value <= 0.05 for groups in trials]
    assert sum(leaks) <= 50
    for trial in np.r_[np.flatnonzero(leaks), :50]:
        result = audit(*trials[trial], false_positive_rates=[])
        assert bool(result.leaks) == leaks[trial]
        assert result.leaks or result.epsilon.value == 0


def test_identical_scores_reveal_nothing():
    result = audit(np.ones(100), np.ones(80))
    assert (result.auc, result.leaks, result.p_value) == (0.5, False, 1)


@pytest.mark.parametrize("pool", [range(14), [0] * 8 + [1] * 6, [0] * 9 + [1, 1, 2, 3, 3]])
def test_the_p_value_is_valid_over_every_split_of_a_small_pool(pool):
    pool = np.array(pool, float)
    splits = {tuple(pool[list(chosen)]): list(chosen) for chosen in combinations(range(14), 4)}
    p_values = {
        key: weigh(Scores.of(pool[chosen], np.delete(pool, chosen), 1.0)).p_value
        for key, chosen in splits.items()
    }
    ranked = np.sort([p_values[tuple(pool[list(each)])] for each in combinations(range(14), 4)])
    assert ranked[0] < 0.1
    assert (ranked >= np.arange(1, 1002) / 1001).all()


@pytest.mark.slow
@given(st.integers(1, 3000), st.integers(1, 3000), st.floats(0, 1), st.floats(0, 1))
def test_the_hypergeometric_bound_lies_just_above_the_tail(marked, others, share, luck):
    draws = int(share * (marked + others))
    fewest = max(0, draws - others)
    hits = fewest + int(luck * (min(draws, marked) - fewest))
    exact = hypergeom.sf(hits - 1, marked + others, marked, draws)
    found = hypergeometric_tail(hits, draws, marked, marked + others)
    assert found >= exact - 1e-300
    assert exact > 0.005 or found <= 1.2 * exact + 1e-300


def test_an_overfitted_model_leaks():
    x, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    x, y = x[order], np.random.default_rng(1).permutation(y)
    wrong = KNeighborsClassifier(1).fit(x[:900], y[:900]).predict(x) != y
    result = audit(wrong[:900], wrong[900:], higher_is_member=False)
    assert result.leaks
    assert result.auc > 0.9
    assert result.epsilon.value > 3


def test_a_few_exposed_members_are_found_although_the_auc_is_near_chance():
    members, nonmembers = np.random.default_rng(0).standard_normal((2, 5000))
    members[:40] += 10
    result = audit(members, nonmembers)
    assert mannwhitneyu(members, nonmembers).pvalue > 0.05
    assert result.leaks
    assert result.epsilon.value > 1
    assert "of the 40 examples that look most like members, 40 are members" in result.summary


def test_a_misstated_direction_still_reports_the_leak():
    members, nonmembers = np.random.default_rng(0).standard_normal((2, 500))
    right, wrong = audit(members + 2, nonmembers), audit(members + 2, nonmembers, False)
    assert wrong.auc == pytest.approx(1 - right.auc)
    assert wrong.leaks
    assert 1 < wrong.epsilon.value < right.epsilon.value
    assert "Flip `higher_is_member`" in wrong.summary
    assert right.warnings == []


def test_the_intervals_cover_the_true_rates():
    rng, area, rates, aucs, errors = np.random.default_rng(0), 0, 0, [], []
    for _ in range(200):
        result = audit(
            rng.normal(1, 1, 300), rng.standard_normal(400), delta=0.3, false_positive_rates=[0.05]
        )
        low, high = result.operating_points[0].interval
        rates += not low <= norm.sf(norm.isf(0.05) - 1) <= high
        area += not result.auc_interval[0] <= norm.cdf(0.5**0.5) <= result.auc_interval[1]
        assert high - low < 0.35
        aucs.append(result.auc)
        errors.append(result.auc_standard_error)
    assert rarely(max(area, rates), 200, 0.3)
    assert np.mean(errors) == pytest.approx(np.std(aucs), rel=0.15)


def test_too_few_nonmembers_cannot_vouch_for_a_low_rate():
    def point(count):
        return audit(np.ones(50), -np.arange(count), false_positive_rates=[0.01]).operating_points[
            0
        ]

    needed = point(20).nonmembers_needed
    assert point(needed - 1).interval[0] == 0
    assert point(needed).interval[0] > 0.9
    assert point(needed).nonmembers_needed is None


@pytest.mark.parametrize("coin_flips", [False, True])
def test_epsilon_lies_just_below_that_of_randomised_response(coin_flips):
    rng, found = np.random.default_rng(0), []
    for _ in range(100):
        member = rng.random(4000) < (0.5 if coin_flips else 0.25)
        scores = member ^ (rng.random(4000) < 1 / (1 + np.e))
        result = audit(scores[member], scores[~member], coin_flips=coin_flips, delta=0.2)
        found.append(result.epsilon.value)
    assert rarely(np.sum(np.array(found) > 1), 100, 0.2)
    assert np.median(found) > 0.8


def test_epsilon_covers_tied_scores_under_one_seed():
    """Were ties broken by the seed alone, this one would break them luckily in every audit."""
    rng, misses = np.random.default_rng(0), 0
    for _ in range(40):
        member = rng.random(2000) < 0.5
        scores = member ^ (rng.random(2000) < 1 / (1 + np.e))
        misses += audit(scores[member], scores[~member], coin_flips=True, seed=10).epsilon.value > 1
    assert rarely(misses, 40, 0.05)


@pytest.mark.parametrize("coin_flips", [False, True])
def test_a_gaussian_mechanism_shows_more_epsilon_with_more_canaries(coin_flips):
    rng = np.random.default_rng(0)

    def typical(canaries):
        found = []
        for _ in range(9):
            member = rng.random(canaries) < 0.5
            scores = member + rng.standard_normal(canaries)
            result = audit(
                scores[member], scores[~member], coin_flips=coin_flips, privacy_delta=1e-5
            )
            found.append(result.epsilon.value)
        assert "at δ = 1e-05, with 95% confidence" in result.summary
        assert ("for replacing one example" in result.summary) != coin_flips
        assert "δ = 1e-05" in result.epsilon.summary
        # The mechanism's own ε at this δ.
        assert max(found) < 4.377
        return np.median(found)

    assert typical(10_000) < 2.62 < typical(100_000)


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("true_epsilon", [0, 1.5])
@pytest.mark.slow
def test_epsilon_covers_mechanisms_that_spend_all_of_their_delta(true_epsilon, together):
    """Randomised response, but each coin is given away with chance δ: alone, or 60 at once."""
    rng, canaries, privacy_delta, found = np.random.default_rng(0), 1000, 0.01, []
    for _ in range(200):
        member = rng.random(canaries) < 0.5
        sign = 2 * member - 1
        scores = np.where(rng.random(canaries) < expit(true_epsilon), sign, -sign)
        chance = 0.06 * (rng.random() < 1 / 6) if together else privacy_delta
        scores = np.where(rng.random(canaries) < chance, 2 * sign, scores)
        settings = {"privacy_delta": privacy_delta, "delta": 0.1, "false_positive_rates": []}
        result = audit(scores[member], scores[~member], coin_flips=True, **settings)
        found.append(result.epsilon.value)
    assert rarely(np.sum(np.array(found) > true_epsilon), 200, 0.1)
    assert np.median(found) >= 0.7 * true_epsilon


def test_the_summary_quotes_no_interval_that_contradicts_it():
    rng, doubtful = np.random.default_rng(0), 0
    for _ in range(30):
        result = audit(rng.normal(0.33, 1, 200), rng.standard_normal(200))
        assert (result.summary.startswith("The model leaks")) == result.leaks
        assert ("where chance gives" in result.summary) == result.leaks
        assert f"{result.auc_interval[0]:.3f} to" not in result.summary
        doubtful += result.leaks and result.auc_interval[0] < 0.5
    assert doubtful


def test_a_privacy_delta_lowers_epsilon():
    members, nonmembers = np.random.default_rng(0).standard_normal((2, 2000))
    pure, relaxed = (
        audit(members + 1, nonmembers, privacy_delta=each).epsilon.value for each in (0, 1e-5)
    )
    assert 0 < relaxed < pure


def test_one_table_serves_as_two_lists_even_with_infinite_scores():
    members, nonmembers = [np.inf] * 30 + [2.0, 0.5, -np.inf], [-np.inf] * 40 + [1.0, np.inf]
    table = pd.DataFrame({"score": members + nonmembers, "is_member": [True] * 33 + [False] * 42})
    columns = {"scores": "score", "is_member": "is_member"}
    fields = {name: {"dataset": table, "column": column} for name, column in columns.items()}
    result = running.run("membership-audit", **fields, higher_is_member=True)
    assert result == audit(members, nonmembers)
    assert result.auc == pytest.approx(roc_auc_score(table.is_member, table.score.clip(-9, 9)))
    assert result.leaks
    assert result.operating_points[0].threshold is None


def test_two_columns_may_differ_in_length():
    table = pd.DataFrame({"in": [3.0, 1.5, None, None], "out": [1.0, 2.0, 0.0, 0.5]})
    assert audit(*({"dataset": table, "column": name} for name in table)).auc == 7 / 8


@pytest.mark.parametrize(
    ("fields", "field", "code"),
    [
        ({}, "scores", "required"),
        ({"is_member": [1, 0, 0], "member_scores": [1]}, "is_member", "required"),
        ({"is_member": [1, 0]}, "is_member", "wrong_shape"),
        ({"is_member": [1, 1, 1]}, "is_member", "out_of_range"),
        ({"is_member": [1, 0, 2]}, "is_member", "out_of_range"),
    ],
)
def test_a_faulty_membership_column_is_refused(fields, field, code):
    with refused(code, field):
        running.run("membership-audit", scores=[3, 2, 1], higher_is_member=True, **fields)


def test_a_table_of_one_column_serves_as_a_list():
    assert audit([[3], [4]], [[1], [2]]).auc == 1


@pytest.mark.parametrize(
    ("fields", "field", "code"),
    [
        ({}, "higher_is_member", "required"),
        ({"higher_is_member": True, "coin_flips": True}, "coin_flips", "premise"),
        ({"higher_is_member": True, "member_scores": np.eye(3)}, "member_scores", "wrong_shape"),
    ],
)
def test_a_faulty_request_is_refused(fields, field, code):
    scores = {"member_scores": np.ones(10), "nonmember_scores": np.ones(900)}
    with refused(code, field):
        running.run("membership-audit", **scores | fields)


def test_an_interval_that_reaches_all_members_reads_plainly():
    assert "(0% to 100%)" in audit(np.ones(100), np.ones(100)).summary


@pytest.mark.parametrize("count", [1, 2, 3])
def test_too_few_examples_cannot_tell_even_at_a_perfect_auc(count):
    scores = np.arange(2.0 * count)
    members = scores >= count
    attacked = running.run("membership-attack", signals=[scores], members=[members], signal="logit")
    for result in (audit(scores[members], scores[~members]), attacked):
        assert (result.auc, result.leaks) == (1, None)
        assert result.summary.startswith("The audit cannot tell")


@pytest.mark.parametrize(
    ("shift", "count", "gate", "passed"),
    [
        (1, 5000, {}, None),
        (1, 5000, {"fail_on_leak": True}, False),
        (0, 5000, {"fail_on_leak": True}, True),
        (0, 4, {"fail_on_leak": True}, False),
        # The Laplace mechanism with this shift has ε = 1.
        (1, 5000, {"max_epsilon": 1}, True),
        (1, 5000, {"max_epsilon": 0.5}, False),
        (1, 5000, {"max_epsilon": 0}, False),
    ],
)
def test_a_gate_shuts_on_what_is_proven_and_never_claims_privacy(shift, count, gate, passed):
    members, nonmembers = np.random.default_rng(0).laplace(size=(2, count))
    result = audit(members + shift, nonmembers, **gate)
    assert result.passed is passed
    assert ("Passing does not prove privacy" in result.summary) == bool(passed)
