"""Tables that grow, that were sampled by class, and that have several labels a row."""

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from tests.evaluation.evaluate.tables import FRAUD, answer, by_name, confusion, evaluate
from tests.refusals import refused


@pytest.mark.slow
def test_looking_again_passes_a_false_claim_only_without_growing():
    rng, passes, delta = np.random.default_rng(0), {False: 0, True: 0}, 0.2
    for _ in range(30):
        grades = rng.random(4000) < 0.7
        for growing in passes:
            looks = ({"grade": grades[: int(n)]} for n in np.geomspace(20, 4000, 12))
            fields = {"growing": growing, "delta": delta}
            passes[growing] += any(evaluate(t, "grade >= 0.7001", **fields).passed for t in looks)
    assert binomtest(passes[False], 30, delta, alternative="greater").pvalue < 0.01
    assert passes[True] <= 30 * delta


@pytest.mark.parametrize(
    "claim",
    [
        "recall[fraud] in 1 >= 0.1",
        "macro_f1 >= 0.1",
        "accuracy_gain >= -0.5",
        "worst_group_precision[fraud] >= 0.1",
        "error_gap <= 0.5",
        "brier <= 0.9",
    ],
)
def test_a_growing_table_has_wider_limits_around_the_same_estimate(claim):
    table = FRAUD | {"baseline": ["ok"] * 1000, "group": np.arange(1000) % 2}
    table["score"] = (FRAUD["prediction"] == "fraud") * 0.9
    fixed, growing = (
        answer(table, claim, positive_label="fraud", growing=g) for g in (False, True)
    )
    assert (growing.verdict, growing.estimate) == ("holds", pytest.approx(fixed.estimate))
    assert growing.high - growing.low > fixed.high - fixed.low


def test_a_metric_that_a_growing_table_cannot_cover_says_so():
    table = {"label": np.arange(100) % 2, "score": np.linspace(0, 1, 100)}
    with refused("unsupported", "growing", "`auc`"):
        evaluate(table, "auc >= 0.5", growing=True)
    result = evaluate(table, growing=True)
    assert list(by_name(result)) == ["brier"]
    assert "`auc`" in result.warnings[0]


def test_an_undecided_claim_on_a_growing_table_is_told_to_go_on():
    table = {"grade": np.arange(40) >= 2}
    fixed, growing = (answer(table, "accuracy >= 0.87", growing=g) for g in (False, True))
    assert growing.rows_needed > fixed.rows_needed
    assert "fresh" not in growing.summary


# One row in 20 of the negatives was kept.
SAMPLED, WHOLE = confusion(900, 100, 8, 992, (1, 0)), confusion(900, 100, 160, 19840, (1, 0))
PREVALENCE = 1 / 21


@pytest.mark.parametrize(
    "name",
    [
        *["precision", "precision[0]", "npv", "f1", "f1[0]", "accuracy", "error", "recall"],
        *["selection_rate", "macro_f1", "macro_precision", "brier", "accuracy_gain", "specificity"],
    ],
)
def test_at_the_real_prevalence_a_sample_by_class_measures_the_whole(name):
    def claim(table, **fields):
        table = table | {"score": table["prediction"] * 0.8, "baseline": 0 * table["label"]}
        return answer(table, f"{name} >= 0", **fields)

    sampled, whole = claim(SAMPLED, prevalence=PREVALENCE), claim(WHOLE)
    assert sampled.estimate == pytest.approx(whole.estimate)
    assert sampled.low < whole.estimate < sampled.high


def test_precision_no_longer_passes_on_downsampled_negatives():
    assert answer(SAMPLED, "precision >= 0.97").verdict == "holds"
    result = evaluate(SAMPLED, "precision >= 0.97", prevalence=PREVALENCE)
    assert (result.claims[0].verdict, result.measured) == ("fails", {})


def test_a_range_of_prevalences_covers_both_its_ends():
    both, rare, common = (
        answer(SAMPLED, "precision >= 0", prevalence=each) for each in ([0.01, 0.1], 0.01, 0.1)
    )
    assert (both.low, both.high) == (rare.low, common.high)


def test_a_prevalence_says_nothing_about_a_group_or_a_third_class():
    table = SAMPLED | {"group": np.arange(2000) % 2}
    with refused("unsupported", "prevalence"):
        evaluate(table, "precision in 1 >= 0.5", prevalence=0.1)
    found = by_name(evaluate(table, prevalence=0.1))
    assert "recall[1] in 1" in found
    assert "accuracy in 1" not in found
    with refused("unsupported", "prevalence"):
        evaluate({"label": [0, 1, 2], "prediction": [0, 1, 1]}, prevalence=0.1)
    with refused("required", "positive_label"):
        evaluate(FRAUD, prevalence=0.1)


RNG, NAMES = np.random.default_rng(0), np.array(["af", "lbbb", "st"])
TRUE = RNG.random((400, 3)) < [0.1, 0.3, 0.5]
SCORES = (TRUE + 1.3 * RNG.random((400, 3))) / 2.3
GIVEN = SCORES >= 0.5
COLUMNS = {
    f"{kind}_{name}": cells[:, place]
    for place, name in enumerate(NAMES)
    for kind, cells in [("is", TRUE), ("said", GIVEN), ("p", SCORES)]
}


def named(kind, order=(0, 1, 2)):
    return [f"{kind}_{NAMES[place]}" for place in order]


def lists(members):
    return [NAMES[row].tolist() for row in members]


@pytest.mark.parametrize(
    ("table", "fields"),
    [
        ({"label": lists(TRUE), "prediction": lists(GIVEN)}, {}),
        (COLUMNS, {"label": named("is"), "prediction": named("said", (2, 0, 1))}),
        (COLUMNS, {"label": named("is"), "score": named("p", (1, 2, 0)), "threshold": 0.5}),
        (COLUMNS | {"label": lists(TRUE)}, {"prediction": named("said", (2, 0, 1))}),
        (
            {"label": (1 * TRUE).tolist(), "prediction": (1 * GIVEN).tolist()},
            {"classes": NAMES.tolist()},
        ),
    ],
)
def test_several_labels_a_row_give_scikit_learns_figures_in_any_form(table, fields):
    result = evaluate(table, "f1[lbbb] >= 0.5", "macro_recall >= 0.5", **fields)
    expected = {
        "accuracy": metrics.accuracy_score(TRUE, GIVEN),
        "macro_f1": metrics.f1_score(TRUE, GIVEN, average="macro"),
        "precision[af]": metrics.precision_score(TRUE[:, 0], GIVEN[:, 0]),
        "recall[st]": metrics.recall_score(TRUE[:, 2], GIVEN[:, 2]),
    }
    if "score" in fields:
        expected["auc[lbbb]"] = metrics.roc_auc_score(TRUE[:, 1], SCORES[:, 1])
    assert {name: by_name(result)[name].estimate for name in expected} == pytest.approx(expected)
    assert (result.task, result.passed) == ("multilabel", True)


def test_columns_of_labels_are_never_paired_by_a_guess():
    table = COLUMNS | {name: GIVEN[:, place] for place, name in enumerate("xyz")}
    fields = {"label": named("is"), "prediction": list("xyz")}
    with refused("ambiguous", "prediction", "`classes`"):
        evaluate(table, **fields)
    assert evaluate(table, "recall[af] >= 0.5", **fields, classes=NAMES.tolist()).passed
    with refused("mismatch", "prediction", "'AF'"):
        evaluate({"label": [["af"], []], "prediction": [["AF"], []]})
    with refused("wrong_type", "prediction", "`threshold`"):
        evaluate(COLUMNS, label=named("is"), prediction=named("p"))
