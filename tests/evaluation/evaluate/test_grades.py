"""Grades, tries at one question, rows without an answer, and a judge."""

from itertools import combinations

import numpy as np
import pytest
from scipy.stats import beta, binomtest

from tests.evaluation.evaluate.tables import answer, by_name, evaluate
from tests.refusals import refused

PASSED = np.arange(100) < 90


@pytest.mark.parametrize("grades", [PASSED, 1 * PASSED, 1.0 * PASSED])
def test_grades_of_right_and_wrong_give_an_accuracy(grades):
    result = evaluate({"grade": grades}, "accuracy >= 0.8", "grade >= 0.8", "error <= 0.2")
    low = beta.ppf(0.05, 90, 11)
    assert [claim.bound.value for claim in result.claims] == pytest.approx([low, low, 1 - low])
    assert result.passed


def test_a_model_that_gets_nothing_right_fails_and_so_does_the_worse_of_two():
    assert answer({"grade": [0] * 10}, "accuracy >= 0.7").verdict == "fails"
    worse = answer({"grade": np.arange(100) < 60, "baseline": PASSED}, "grade_gain >= 0")
    assert (worse.verdict, worse.estimate) == ("fails", pytest.approx(-0.3))


def test_scores_need_their_bound_and_have_no_accuracy():
    table = {"grade": np.arange(200) % 4 + 7}
    with refused("required", "grade_bound"):
        evaluate(table)
    with refused("out_of_range", "grade"):
        evaluate(table, grade_bound=5)
    with refused("wrong_type", "grade", "`grade`"):
        evaluate(table, "accuracy >= 0.5", grade_bound=10)
    result = evaluate(table, "grade >= 8", grade_bound=10)
    assert (result.passed, list(by_name(result))) == (True, ["grade"])
    # Grades out of 10 that happen to be 0 and 1 are no shares.
    assert list(by_name(evaluate({"grade": 1 * PASSED}, grade_bound=10))) == ["grade"]


def test_whatever_offers_a_loss_says_which_way_it_runs():
    with refused("required", "prediction", "`grade`", "lower is better"):
        evaluate({"correct": PASSED})
    with refused("required", "claims.0", "lower is better"):
        evaluate({"grade": PASSED}, "loss <= 0.3")
    assert "lower loss is better" in answer({"loss": [0] * 10}, "loss <= 0.3").summary


@pytest.mark.parametrize("k", [1, 2, 3])
def test_pass_at_k_is_the_share_of_sets_of_k_tries_that_hold_a_pass(k):
    rng = np.random.default_rng(0)
    tries = [rng.random(rng.integers(3, 7)) < rng.random() for _ in range(60)]
    table = {"grade": np.concatenate(tries), "cluster": np.repeat(range(60), [*map(len, tries)])}
    counted = np.mean([np.mean([any(c) for c in combinations(each, k)]) for each in tries])
    result = evaluate(table, f"pass_at[{k}] >= 0.3")
    assert (result.passed, result.claims[0].estimate) == (True, pytest.approx(counted))
    assert by_name(result)[f"pass_at[{k}]"].n == 60


def test_pass_at_k_needs_its_questions_and_k_tries_of_each():
    with refused("required", "claims.0", "`cluster`"):
        evaluate({"grade": PASSED}, "pass_at[2] >= 0.5")
    with refused("too_few", "claims"):
        evaluate({"grade": PASSED, "cluster": np.arange(100) // 2}, "pass_at[3] >= 0.5")


@pytest.mark.parametrize(
    ("table", "fields", "worst"),
    [
        ({"grade": [1, None, 0, 1]}, {}, {"accuracy": 0.5}),
        ({"grade": [True, None, False, True]}, {}, {"accuracy": 0.5}),
        ({"loss": [1, None, 0, 2]}, {"loss_bound": 5}, {"loss": 2}),
        (
            {"label": [1, 0, 0, 1], "prediction": [1, None, 0, None]},
            {},
            {"accuracy": 0.5, "false_positive_rate[1]": 0.5, "precision[1]": 0.5},
        ),
        (
            {"label": list("abcdea"), "prediction": ["a", None, "c", "d", "e", "a"]},
            {},
            {"accuracy": 5 / 6, "recall[b]": 0, "macro_f1": 0.8},
        ),
    ],
)
def test_a_row_without_an_answer_is_refused_or_else_counted_as_wrong(table, fields, worst):
    with refused("missing_values", list(table)[-1], "row 2", "`unanswered`"):
        evaluate(table, **fields)
    result = evaluate(table, **fields, unanswered="worst")
    assert {name: by_name(result)[name].estimate for name in worst} == pytest.approx(worst)
    assert "count as wrong" in result.warnings[0]


def test_where_scores_only_the_rows_of_one_model():
    table = {"grade": [*PASSED, *[None] * 100], "system": ["new"] * 100 + ["old"] * 100}
    assert evaluate(table, where={"system": "new"}).metrics == evaluate({"grade": PASSED}).metrics
    with refused("unknown_name", "where", "'new', 'old'"):
        evaluate(table, where={"system": "other"})


def judged(rng, truth=0.7, checked=300, size=6300, lenient=0.1):
    """The judge passes every right answer, and a share of the wrong ones."""
    right = rng.random(size) < truth
    grade = np.where(rng.permutation(size) < checked, right, np.nan)
    return {"grade": grade, "judge": right | (rng.random(size) < lenient)}


def test_a_biased_judge_does_not_let_a_false_claim_pass():
    rng = np.random.default_rng(0)
    claims = [answer(judged(rng, lenient=0.5), "accuracy >= 0.7001") for _ in range(40)]
    passes = sum(claim.verdict == "holds" for claim in claims)
    assert binomtest(passes, 40, 0.05, alternative="greater").pvalue > 0.01
    assert np.mean([claim.estimate for claim in claims]) == pytest.approx(0.7, abs=0.012)


def test_a_good_judge_narrows_the_limits_whatever_the_order_of_the_rows():
    table = judged(np.random.default_rng(0))
    claim = answer(table, "grade >= 0.5")
    alone = answer({"grade": table["grade"][~np.isnan(table["grade"])]}, "grade >= 0.5")
    assert claim.high - claim.low < 0.7 * (alone.high - alone.low)
    assert answer({name: cells[::-1] for name, cells in table.items()}, "grade >= 0.5") == claim
    assert "random-check" in {each.name for each in claim.bound.conditions}


def test_a_judge_who_favours_the_worse_model_does_not_give_it_a_gain():
    rng = np.random.default_rng(0)
    new, old = judged(rng, 0.6, lenient=0.6), judged(rng, 0.75, checked=6300, lenient=0)
    table = new | {"baseline": old["grade"] + 0 * new["grade"], "baseline_judge": old["judge"]}
    assert table["judge"].mean() > table["baseline_judge"].mean() + 0.05
    claim = answer(table, "grade_gain >= 0")
    assert claim.verdict == "fails"
    assert claim.low < -0.15 < claim.high
    del table["baseline_judge"]
    with refused("missing_values", "baseline", "`baseline_judge`"):
        evaluate(table)


def test_checked_rows_that_are_plainly_not_random_are_refused():
    rng = np.random.default_rng(0)
    table = judged(rng)
    with refused("premise", "grade"):
        evaluate(table | {"grade": np.where(table["judge"], table["grade"], np.nan)})
    topic = rng.integers(2, size=6300)
    with refused("premise", "grade", "'group'"):
        evaluate(table | {"grade": np.where(topic, table["grade"], np.nan), "group": topic})


def test_an_undecided_claim_says_how_many_checked_rows_would_decide_it():
    rng = np.random.default_rng(0)
    table = judged(rng, checked=100)
    target = answer(table, "grade >= 0").estimate - 0.04
    claim = answer(table, f"grade >= {target}")
    assert (claim.verdict, claim.rows_needed) == ("undecided", None)
    assert f"{claim.checked_rows_needed - 100:,} more" in claim.summary
    fresh = (judged(rng, claim.estimate, claim.checked_rows_needed) for _ in range(30))
    assert sum(evaluate(each, f"grade >= {target}").passed for each in fresh) >= 24


def test_a_judge_on_another_scale_is_refused():
    table = judged(np.random.default_rng(0))
    with refused("out_of_range", "judge"):
        evaluate(table | {"judge": 10 * table["judge"]})


@pytest.mark.parametrize("metric", ["precision[0]", "specificity[0]", "f1[0]", "macro_precision"])
def test_leaving_hard_rows_unanswered_earns_no_verdict_among_many_classes(metric):
    labels = np.arange(900) % 3

    def verdict(unanswered, gap=None):
        said = [gap] * unanswered + labels[unanswered:].tolist()
        table = {"label": labels, "prediction": said}
        return answer(table, f"{metric} >= 0.8", unanswered="worst", classes=[0, 1, 2]).verdict

    assert (verdict(210), verdict(9), verdict(210, gap=7)) == ("undecided", "holds", "holds")


@pytest.mark.parametrize(
    ("role", "metric", "right"),
    [("grade", "grade_gain", 1), ("loss", "loss_gain", 0), ("prediction", "accuracy_gain", 1)],
)
def test_a_baselines_missing_answers_earn_no_gain(role, metric, right):
    """The baseline is perfect wherever it was run, and the model is not."""
    table = {role: np.where(PASSED, right, 1 - right), "baseline": [None] * 50 + [right] * 50}
    table |= {"label": np.ones(100, int)} if role == "prediction" else {}
    result = evaluate(table, f"{metric} >= 0", f"{metric} >= -0.3", unanswered="worst")
    assert [claim.verdict for claim in result.claims] == ["undecided", "holds"]


def test_a_percentage_is_no_target_for_grades_on_another_scale():
    with refused("ambiguous", "claims.0"):
        evaluate({"grade": 30 * PASSED}, "grade >= 80%", grade_bound=100)
    assert evaluate({"grade": PASSED}, "grade >= 80%").passed


def test_checked_rows_from_one_topic_are_refused_although_no_field_names_the_topic():
    table, rows = judged(np.random.default_rng(0)), np.arange(6300)
    checked = ~np.isnan(table["grade"])
    records = {"by": np.where(checked, np.where(rows % 2, "first", "second"), "nobody")}
    records["prompt"] = [f"{'Read this passage. ' * 20}{row % 50}" for row in rows]
    assert evaluate(table | records, "accuracy >= 0.6").passed
    with refused("premise", "grade", "'topic'"):
        evaluate(table | {"topic": np.where(checked | (rows % 9 == 0), "easy", "hard")})


def test_gaps_that_would_make_the_checked_rows_differ_from_the_rest_are_never_filled_in():
    table = judged(np.random.default_rng(0))
    unanswered = np.arange(6300) % 30 == 0
    blank = {name: np.where(unanswered, np.nan, cells) for name, cells in table.items()}
    with refused("missing_values", "judge", 210):
        evaluate(blank, unanswered="worst")
    baseline = 0 * table["grade"] + (np.arange(6300) % 20 == 0)
    with refused("missing_values", "baseline", "`baseline_judge`"):
        evaluate(table | {"baseline": baseline}, "grade_gain >= 0", unanswered="worst")


def test_tries_that_stop_at_the_first_pass_are_refused_but_other_unequal_numbers_are_not():
    rng = np.random.default_rng(0)
    first_pass = rng.geometric(0.3, 200)
    tries = np.minimum(first_pass, 5)
    question, stopped = np.repeat(np.arange(200), tries), np.zeros(tries.sum())
    stopped[tries.cumsum() - 1] = first_pass <= 5
    with refused("premise", "claims"):
        evaluate({"grade": stopped, "cluster": question}, "pass_at[1] >= 0.4")
    claim = answer(
        {"grade": rng.random(len(question)) < 0.3, "cluster": question}, "pass_at[1] >= 0.4"
    )
    assert claim.low < 0.3 < claim.high
    assert "fixed-tries" in {each.name for each in claim.bound.conditions}
