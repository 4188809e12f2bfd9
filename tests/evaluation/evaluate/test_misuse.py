"""Likely mistakes in a table, each of which would otherwise let a false claim pass."""

import numpy as np
import pytest

import genbound
from tests.evaluation.evaluate.tables import by_name, confusion, evaluate
from tests.refusals import refused

COUNTS = (8, 2, 30, 960)
BINARY, TEXT = confusion(*COUNTS, names=(1, 0)), confusion(*COUNTS)
DIGITS = np.arange(1000) % 10
WEAK = np.where(np.arange(1000) < 400, DIGITS, (DIGITS + 3) % 10)


@pytest.mark.parametrize("field", ["prediction", "baseline"])
@pytest.mark.parametrize(
    ("table", "recoded"),
    [
        (BINARY, 2 * BINARY["prediction"] - 1),
        (BINARY, BINARY["prediction"] + 1),
        (BINARY, BINARY["prediction"] - 1),
        (TEXT, confusion(*COUNTS, names=("fraudulent", "ok"))["prediction"]),
        (TEXT, confusion(*COUNTS, names=("fraud", "legit"))["prediction"]),
        (TEXT, np.full(1000, "legit")),
        ({"label": DIGITS, "prediction": WEAK}, WEAK + 1),
    ],
)
def test_classes_that_are_coded_apart_are_refused(table, recoded, field):
    with refused("mismatch", field):
        evaluate(table | {field: recoded})


def test_a_model_may_abstain_and_never_predict_some_class():
    answers = np.where(np.arange(1000) < 200, -1, np.minimum(DIGITS, 8))
    assert by_name(evaluate({"label": DIGITS, "prediction": answers}))["accuracy"].estimate == 0.72


RNG = np.random.default_rng(0)
TRUTH = (RNG.random(2000) < 0.3).astype(int)
MODEL, BETTER, POOR = (TRUTH ^ (RNG.random(2000) < error) for error in (0.1, 0.05, 0.4))
VALUES = RNG.normal(size=2000)
NEAR, NEARER, FAR = (VALUES + RNG.normal(0, size, 2000) for size in (0.2, 0.1, 1))
CLASSES = {"label": TRUTH, "prediction": MODEL}, "accuracy_gain", {}
NUMBERS = {"label": VALUES, "prediction": NEAR}, "mean_absolute_error_gain", {"error_bound": 20}
LOSSES = {"loss": 1.0 * (MODEL != TRUTH)}, "loss_gain", {}
GRADES = {"grade": MODEL == TRUTH}, "grade_gain", {}
SCORES = {"label": TRUTH, "score": TRUTH + NEAR / 2}, "auc_gain", {}


def gain(setting, baseline, **fields):
    table, metric, needed = setting
    claim = {"metric": metric, "at_least": 0}
    return evaluate(table | {"baseline": baseline}, claim, **needed, **fields)


@pytest.mark.parametrize(
    ("setting", "baseline"),
    [
        (CLASSES, 1 - BETTER),
        (CLASSES, RNG.permutation(BETTER)),
        (CLASSES, 1 * (BETTER != TRUTH)),
        (CLASSES, 1 * (BETTER == TRUTH)),
        (NUMBERS, RNG.permutation(NEARER)),
        (NUMBERS, abs(NEARER - VALUES)),
        (LOSSES, 1.0 * (BETTER == TRUTH)),
        (GRADES, BETTER != TRUTH),
        (SCORES, NEARER),
    ],
)
def test_a_wrong_column_for_a_better_baseline_gets_a_warning(setting, baseline):
    result = gain(setting, baseline)
    assert result.passed
    assert "`baseline`" in result.warnings[0]
    assert not gain(setting, baseline, weak_baseline=True).warnings


def test_the_name_of_the_baseline_plays_no_part():
    def result(name):
        return evaluate(CLASSES[0] | {name: POOR}, "accuracy_gain >= 0", baseline=name)

    assert result("old_error") == result("old")


@pytest.mark.parametrize(
    ("setting", "baseline"),
    [
        (CLASSES, POOR),
        (CLASSES, np.zeros(2000, int)),
        (NUMBERS, FAR),
        (NUMBERS, np.full(2000, 0.1)),
        (LOSSES, 1.0 * (POOR != TRUTH)),
        (GRADES, POOR == TRUTH),
        (SCORES, TRUTH + FAR),
    ],
)
def test_a_weak_or_constant_baseline_can_be_beaten(setting, baseline):
    result = gain(setting, baseline)
    assert (result.passed, result.warnings) == (True, [])


SHARED = np.arange(2000) // 40
# Of 50 patients, the model fails five altogether.
CLUSTERED = {"label": TRUTH, "prediction": TRUTH ^ (SHARED < 5)}


def gate(table, ids, **fields):
    fields |= {"table": table | ids, "label": "label", "prediction": "prediction"}
    return genbound.run("evaluate", **fields, claims=[{"metric": "error", "at_most": 0.13}])


@pytest.mark.parametrize("name", ["patient", "PatientID", "scan_id", "id"])
@pytest.mark.parametrize("ids", [SHARED, [f"p{each}" if each else None for each in SHARED]])
def test_like_rows_of_one_id_certify_nothing_until_the_request_says_what_they_are(name, ids):
    result = gate(CLUSTERED, {name: ids})
    assert (result.passed, result.claims[0].verdict) == (False, "undecided")
    assert {row.status for row in result.metrics} == {"estimated"}
    assert f"{name!r} repeats" in result.summary
    assert gate(CLUSTERED, {name: ids}, independent_rows=True).passed


def test_repeated_patients_certify_nothing_even_if_none_that_was_seen_stands_out():
    table = {"label": TRUTH, "prediction": TRUTH, "patient_id": SHARED}
    result = evaluate(table, "error <= 0.01", "error <= 0.06")
    assert [claim.verdict for claim in result.claims] == ["undecided", "holds"]


def test_the_cluster_must_be_the_widest_id():
    table = {"label": TRUTH, "prediction": TRUTH}
    ids = {"patient_id": SHARED, "session_id": np.arange(2000) // 10}
    assert gate(table, ids, cluster="patient_id").passed
    assert "'patient_id' repeats" in gate(table, ids, cluster="session_id").summary


def test_sessions_that_are_numbered_within_each_cluster_are_let_be():
    table = {"label": TRUTH, "prediction": TRUTH, "subject": SHARED}
    assert gate(table, {"session": np.arange(2000) % 3}, cluster="subject").passed
    assert not gate(table, {"session": SHARED // 5}, cluster="subject").passed


# Five of the 50 scans have their scores the wrong way round.
SCORED = {"y": TRUTH, "s": (TRUTH ^ (SHARED < 5)) + VALUES / 4, "scan_id": SHARED}


def test_an_id_that_only_goes_with_the_label_leaves_recall_its_threshold():
    rng = np.random.default_rng(0)
    categories = rng.integers(50, size=2000)
    labels = rng.random(2000) < categories / 50
    table = {"y": labels, "s": labels + VALUES / 4, "category_id": categories}
    fields = {"table": table, "label": "y", "score": "s"}
    assert genbound.run("choose-threshold", **fields, metric="recall", at_least=0.8).threshold
    assert by_name(genbound.run("evaluate", **fields))["auc"].status == "certified"


@pytest.mark.parametrize(
    "fields",
    [{"score": "s"}, {"prediction": "p", "score": "s"}, {"prediction": "p", "loss": "loss"}],
)
def test_rows_may_fare_alike_in_any_of_their_outcomes(fields):
    table = SCORED | {"p": MODEL, "loss": (SHARED < 5) / 2}
    result = genbound.run("evaluate", table=table, label="y", loss_bound=1, **fields)
    assert {row.status for row in result.metrics} == {"estimated"}


def test_no_words_call_a_withheld_figure_certified():
    result = gate({"label": TRUTH, "prediction": TRUTH ^ (SHARED < 25)}, {"patient": SHARED})
    assert "A constant prediction" in result.summary
    assert "what is certified" not in result.summary
    assert "hold together" not in result.plots()["metrics"].title


@pytest.mark.parametrize(
    ("table", "ids"),
    [
        (CLUSTERED, {"site_id": SHARED // 10}),
        (CLUSTERED, {"batch_id": np.arange(2000) % 64}),
        (CLUSTERED, {"user_id": np.arange(2000) % 1950}),
        (CLUSTERED, {"patient_id": [None] * 1990 + list(range(10))}),
        (CLUSTERED, {"patient_id": [""] * 1990 + list("abcdefghij")}),
        (CLUSTERED, {"user_id": [7] * 2000}),
        ({"label": SHARED, "prediction": SHARED.clip(min=5)}, {"class_id": SHARED + 100}),
    ],
)
def test_ids_that_mark_no_clusters_are_let_be(table, ids):
    assert gate(table, ids).passed


@pytest.mark.parametrize("field", ["label", "group"])
@pytest.mark.parametrize("names", [("fraud", "Fraud"), ("fraud", "fraud "), ("1", "1.0")])
def test_a_class_that_is_spelled_in_two_ways_is_refused(names, field):
    column = np.repeat([*names, "0"], [8, 2, 990])
    table = {"label": BINARY["label"], "prediction": BINARY["prediction"], field: column}
    with refused("ambiguous", field):
        evaluate(table)


def test_many_classes_may_differ_only_in_their_case():
    letters = list("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")
    result = evaluate({"label": letters, "prediction": [each.lower() for each in letters]})
    assert by_name(result)["accuracy"].estimate == 0.5


def test_a_range_that_was_read_off_the_rows_is_refused():
    errors = np.random.default_rng(0).exponential(size=50)
    table = {"label": np.zeros(50), "prediction": errors / 2, "baseline": errors}
    with refused("premise", "error_bound"):
        evaluate(table, error_bound=errors.max())
    with refused("premise", "loss_bound"):
        evaluate({"loss": errors}, loss_bound=errors.max())
    assert evaluate({"loss": errors.clip(max=np.e / 2)}, loss_bound=np.e / 2).metrics


def test_padding_that_was_saved_as_a_decimal_text_is_found():
    with refused("ambiguous", "label", "padding"):
        evaluate({"label": ["1.0", "-100.0"], "prediction": ["0.0", "-100.0"]})
