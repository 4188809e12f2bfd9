"""Tables on which a default, taken for granted, would let a false claim pass."""

import uuid

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import binomtest

from tests.evaluation.evaluate.tables import FRAUD, answer, by_name, confusion, evaluate
from tests.evaluation.tied_rows import ORDINARY, TIED
from tests.refusals import refused

TRIALS = 40


def is_rare(count, trials=TRIALS):
    return binomtest(int(count), trials, 0.05, alternative="greater").pvalue > 0.01


@pytest.mark.parametrize(
    "name",
    ["100 questions, 8 times each", "40 sick patients, 5 scans each", "20 videos, 200 frames each"],
)
def test_a_false_claim_on_tied_rows_seldom_passes_whatever_the_column_is_called(name):
    case, rng = TIED[name], np.random.default_rng(0)
    claim, tables = f"{case.metric} >= {case.truth + 1e-9}", [case.draw(rng) for _ in range(TRIALS)]
    assert is_rare(sum(evaluate(table, claim).passed for table in tables))
    assert not is_rare(sum(evaluate(t, claim, independent_rows=True).passed for t in tables))


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_table_needs_no_option(name):
    table = ORDINARY[name].draw(np.random.default_rng(0))
    close = answer(table, "accuracy >= 0", independent_rows=True).low
    result = evaluate(table, f"accuracy >= {close}")
    assert result.passed
    assert "estimated" not in {row.status for row in result.metrics}


def test_a_verdict_is_withheld_only_where_the_column_as_cluster_would_change_it():
    table = TIED["100 questions, 8 times each"].draw(np.random.default_rng(0))
    by_rows = answer(table, "accuracy >= 0", independent_rows=True)
    by_questions = answer(table, "accuracy >= 0", cluster="extra")
    between = (by_rows.low + by_questions.low) / 2, (by_rows.high + by_questions.high) / 2
    result = evaluate(table, *(f"accuracy >= {target}" for target in (0.5, *between, 0.999)))
    assert [claim.verdict for claim in result.claims] == ["holds", *["undecided"] * 2, "fails"]
    withheld = result.claims[1]
    assert (withheld.bound.status, withheld.rows_needed) == ("estimated", None)
    assert "'extra'" in withheld.summary
    assert {row.status for row in result.metrics} == {"estimated"}
    # What is certified beside a suspect column must be true of its clusters too.
    assert result.claims[0].low <= by_questions.low
    assert result.claims[3].high >= by_questions.high


def test_repeats_in_one_small_group_are_found():
    rng = np.random.default_rng(0)
    ids = np.r_[np.repeat(np.arange(40), 5), 40 + np.arange(5000)]
    table = {"grade": np.r_[np.repeat(np.arange(40) > 2, 5), rng.random(5000) < 0.97]}
    table |= {"group": np.where(ids < 40, "rare", "common"), "extra": rng.permutation(5040)[ids]}
    for claim in ("accuracy in rare >= 0.87", "worst_group_accuracy >= 0.87"):
        assert answer(table, claim, independent_rows=True).verdict == "holds"
        assert answer(table, claim).verdict == "undecided"


def test_too_few_patients_leave_a_quantile_without_an_upper_limit():
    table = {"label": np.zeros(100), "prediction": np.linspace(0.5, 1, 100)}
    claim = answer(table | {"patient_id": np.arange(100) % 25}, "error_quantile[0.95] <= 0.1")
    assert (claim.verdict, claim.high) == ("fails", None)


def test_a_loss_that_is_rarely_large_needs_its_bound():
    """Its mean is 0.056, and most tables of 200 rows show no large loss."""
    rng = np.random.default_rng(0)
    tables = [{"loss": np.where(rng.random(200) < 0.003, 12, 0.02)} for _ in range(TRIALS)]
    for table in tables:
        with refused("required", "loss_bound"):
            evaluate(table, "loss <= 0.05")
    assert not any(evaluate(table, "loss <= 0.05", loss_bound=12).passed for table in tables)
    assert evaluate({"loss": [0] * 200}, "loss <= 0.05").passed


# 950 users with one row, right 98% of the time, and 50 with 100 rows, right 60% of the time.
USERS = {
    "grade": np.r_[np.arange(950) % 50 > 0, np.arange(5000) % 5 < 3],
    "baseline": np.r_[np.arange(950) % 2 > 0, np.arange(5000) % 5 < 4],
    "user": np.r_[np.arange(950), 950 + np.arange(5000) // 100],
}
FOR_USERS, FOR_ROWS = (931 + 30) / 1000, (931 + 3000) / 5950


def test_where_the_two_means_differ_the_request_must_choose():
    claim = answer(USERS, "accuracy >= 0.9", cluster="user")
    assert (claim.verdict, claim.bound.status) == ("undecided", "estimated")
    assert "`per`" in claim.summary
    assert f"{FOR_ROWS:.4g}" in claim.summary
    assert answer(USERS, "accuracy >= 0.4", cluster="user").verdict == "holds"


@pytest.mark.parametrize(
    ("fields", "mean", "baseline", "verdict", "words"),
    [
        ({"per": "cluster"}, FOR_USERS, 0.515, "holds", "0.9 for each user"),
        (
            {"per": "row", "largest_cluster": 100},
            FOR_ROWS,
            4475 / 5950,
            "fails",
            "0.9 for each row",
        ),
    ],
)
def test_the_claim_and_the_baseline_are_the_mean_that_was_chosen(
    fields, mean, baseline, verdict, words
):
    result = evaluate(USERS, "accuracy >= 0.9", cluster="user", **fields)
    (claim,) = result.claims
    assert (claim.verdict, claim.estimate) == (verdict, pytest.approx(mean))
    assert by_name(result)["accuracy_gain"].estimate == pytest.approx(mean - baseline)
    for fact in (words, f"{baseline:.4g}", f"{FOR_ROWS:.4g}"):
        assert fact in result.summary


def test_a_mean_for_each_row_needs_a_largest_cluster_that_the_table_obeys():
    with refused("required", "largest_cluster", 100):
        evaluate(USERS, cluster="user", per="row")
    with refused("out_of_range", "largest_cluster", 100):
        evaluate(USERS, cluster="user", per="row", largest_cluster=99)
    with refused("required", "cluster"):
        evaluate(USERS, per="cluster")


def test_a_rare_large_cluster_does_not_let_a_mean_for_each_row_pass():
    """One user in 200 has 100 rows, all wrong. So a third of the rows are wrong."""
    rng, passes = np.random.default_rng(0), 0
    for _ in range(TRIALS):
        is_large = rng.random(150) < 0.005
        user = np.repeat(np.arange(150), np.where(is_large, 100, 1))
        table = {"grade": ~is_large[user], "cluster": user}
        passes += evaluate(table, "accuracy >= 0.67", per="row", largest_cluster=100).passed
    assert is_rare(passes)


TWO_GROUPS = {"grade": np.arange(2000) % 50 > 0, "group": np.repeat(["eu", "us"], 1000)}


def test_a_claim_says_how_many_groups_it_covers_and_a_listed_group_cannot_drop_out():
    claim = "worst_group_accuracy >= 0.9"
    seen = answer(TWO_GROUPS, claim)
    assert (seen.verdict, seen.covers) == ("holds", "2 groups")
    assert "2 groups" in seen.summary
    assert answer(TWO_GROUPS, claim, groups=["us", "eu"]).verdict == "holds"
    claims = claim, "accuracy_gap <= 0.1", "accuracy in moon >= 0.1"
    result = evaluate(TWO_GROUPS, *claims, groups=["moon", "eu", "us"])
    assert {claim.verdict for claim in result.claims} == {"undecided"}
    assert (result.claims[0].covers, result.claims[0].worst_group) == ("3 groups", "moon")
    assert by_name(result)["accuracy in moon"].status == "not_applicable"


def test_a_listed_class_cannot_drop_out_of_a_mean():
    table = {name: np.arange(900) % 3 for name in ("label", "prediction")}
    for claim in ("macro_recall >= 0.9", "macro_f1 >= 0.9", "balanced_accuracy >= 0.9"):
        seen, listed = answer(table, claim), answer(table, claim, classes=[0, 1, 2, 3])
        assert (seen.verdict, seen.covers) == ("holds", "3 classes")
        assert (listed.verdict, listed.covers) == ("undecided", "4 classes")
        assert "'3'" in listed.summary


def test_lists_of_classes_and_groups_must_be_whole():
    with refused("mismatch", "groups", "'us'"):
        evaluate(TWO_GROUPS, groups=["eu"])
    with refused("mismatch", "classes", "'ok'"):
        evaluate(FRAUD, classes=["fraud", "other"])
    with refused("repeated", "classes"):
        evaluate(FRAUD, classes=["fraud", "ok", "fraud"])


def test_listed_classes_order_only_the_probabilities_that_have_no_names():
    table = {"label": ["cat", "dog"] * 5, "p_dog": [0.2, 0.9] * 5, "p_cat": [0.8, 0.1] * 5}
    table["both"] = [[0.2, 0.8], [0.9, 0.1]] * 5
    for prediction, classes in [(["p_dog", "p_cat"], ["cat", "dog"]), ("both", ["dog", "cat"])]:
        result = evaluate(table, prediction=prediction, classes=classes)
        assert by_name(result)["accuracy"].estimate == 1


def test_weights_that_would_change_a_verdict_withhold_it():
    """Weighted, the accuracy is 950/1450."""
    right = np.arange(1000) >= 50
    table = {"grade": right, "sample_weight": np.where(right, 1, 10)}
    result = evaluate(table, "accuracy >= 0.9", "accuracy >= 0.6")
    assert [claim.verdict for claim in result.claims] == ["undecided", "holds"]
    assert "'sample_weight'" in result.warnings[0]
    assert evaluate(table, "accuracy >= 0.9", ignore_weights=True).passed
    only_some = table | {"sample_weight": np.where(right, np.nan, 10)}
    assert not evaluate(only_some, "accuracy >= 0.9").passed
    assert not evaluate(table | {"sample_weight": np.ones(1000)}).warnings


def test_the_group_that_failed_is_named_in_its_claim():
    """The other group has the worse accuracy, and a tiny one the worst estimate."""
    parts = [confusion(190, 10, 200, 600), confusion(100, 100, 0, 800), confusion(0, 1, 0, 9)]
    table = {name: np.concatenate([part[name] for part in parts]) for name in FRAUD}
    table["group"] = np.repeat(["eu", "us", "tiny"], [1000, 1000, 10])
    result = evaluate(table, "worst_group_recall[fraud] >= 0.8")
    assert (result.claims[0].verdict, result.claims[0].worst_group) == ("fails", "us")
    assert "'us'" in result.claims[0].summary
    assert "'eu'" not in result.summary


@pytest.mark.parametrize("size", [1, 6])
def test_a_fresh_set_of_the_planned_size_decides_nine_times_in_ten(size):
    def table(grades):
        clusters = {"cluster": np.arange(len(grades) * size) // size} if size > 1 else {}
        return {"grade": np.repeat(grades, size), **clusters}

    result = evaluate(table(np.arange(40) >= 2), "accuracy >= 0.87")
    (claim,) = result.claims
    units = claim.clusters_needed or claim.rows_needed
    assert claim.rows_needed == pytest.approx(units * size, rel=0.1)
    assert "fresh" in claim.summary
    assert "`growing`" in result.summary
    rng = np.random.default_rng(0)
    fresh = [table(rng.random(units) < 0.95) for _ in range(60)]
    decided = sum(evaluate(each, "accuracy >= 0.87").passed for each in fresh)
    assert binomtest(decided, 60, 0.9, alternative="less").pvalue > 0.05
    assert units < 200


def test_the_summary_is_a_verdict_and_then_a_line_for_each_claim():
    result = evaluate(FRAUD, "accuracy >= 0.95", "recall[fraud] >= 0.9")
    verdict, failed, held, alone, *_ = result.summary.splitlines()
    assert verdict.startswith("Not passed")
    assert [held, failed] == [claim.summary for claim in result.claims]
    assert "stands alone" in alone


@pytest.mark.parametrize("name", ["fnlwgt", "pweight", "metadata.sample_weight", "weight#2"])
def test_weights_are_noticed_under_their_usual_names_and_beside_a_patients_weight(name):
    right = np.arange(1000) < 950
    table = {"grade": right, name: np.where(right, 1, 10), "Wt": 60 + np.arange(1000) % 7}
    assert not evaluate(table, "accuracy >= 0.9").passed


def videos():
    """Twenty videos, and a claim that only their frames, counted singly, would certify."""
    table = TIED["20 videos, with numbers for ids"].draw(np.random.default_rng(0))
    close = answer(table, "accuracy >= 0", independent_rows=True).low
    return table, table.pop("extra"), f"accuracy >= {close}"


def test_groups_that_tie_rows_together_withhold_only_the_figures_over_all_rows():
    table, video, claim = videos()
    result = evaluate(table | {"group": video}, claim, "worst_group_accuracy >= 0.1")
    assert [each.verdict for each in result.claims] == ["undecided", "holds"]
    statuses = {name: row.status for name, row in by_name(result).items()}
    assert (statuses["accuracy"], statuses["worst_group_accuracy"]) == ("estimated", "certified")
    assert evaluate(table | {"group": video}, claim, groups=np.unique(video).tolist()).passed


@pytest.mark.parametrize(
    "written",
    [
        lambda ids: [bytes([255, each]) for each in ids],
        lambda ids: pa.array([uuid.UUID(int=255 - each).bytes for each in ids], pa.uuid()),
        lambda ids: [[{"role": "user", "content": f"question {each}"}] for each in ids],
        lambda ids: [f'[{{"role": "user", "content": "question {each}"}}]' for each in ids],
        lambda ids: [f"{'Read this passage. ' * 20}{each}" for each in ids],
    ],
    ids=["bytes", "uuid", "chat", "chat as text", "long prompt"],
)
def test_a_source_is_noticed_and_can_be_the_cluster_whatever_its_type(written):
    table, video, claim = videos()
    cells = written(video.tolist())
    assert not evaluate(table | {"extra": cells}, claim).passed
    assert evaluate(table | {"cluster": cells}).clusters == 20
