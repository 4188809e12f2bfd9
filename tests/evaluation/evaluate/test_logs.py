"""The logs of evaluation tools, as they are written."""

import json

import numpy as np
import pytest
from scipy.stats import beta

import genbound
from tests.files import logs
from tests.refusals import refused

PASSED = (np.arange(100) < 90).tolist()
MARKS = ["C" if each else "I" for each in PASSED]


@pytest.fixture
def write(tmp_path):
    def written(log):
        is_lines = isinstance(log, list)
        path = tmp_path / ("samples.jsonl" if is_lines else "log.json")
        path.write_text(logs.json_lines(log) if is_lines else json.dumps(log))
        return path

    return written


def promptfoo(*providers):
    return logs.promptfoo_log(
        [
            logs.promptfoo_result(test, f"q{test}", passed, f"provider{place}", place)
            for place, outcomes in enumerate(providers)
            for test, passed in enumerate(outcomes)
        ]
    )


@pytest.mark.parametrize(
    "log",
    [
        [logs.harness_line(doc, acc=float(passed)) for doc, passed in enumerate(PASSED)],
        logs.inspect_log([[mark] for mark in MARKS]),
        promptfoo(PASSED),
        # Eight epochs that always agree say no more than one.
        logs.inspect_log([[mark] * 8 for mark in MARKS]),
    ],
    ids=["harness", "inspect", "promptfoo", "epochs"],
)
def test_a_log_needs_no_option(write, log):
    result = genbound.evaluate(write(log), claims=["accuracy >= 0.8"])
    assert result.passed
    assert result.claims[0].bound.value == pytest.approx(beta.ppf(0.05, 90, 11))


def test_the_epochs_of_an_item_are_its_tries(write):
    path = write(logs.inspect_log([["C", "I", "I", "I"]] * 50))
    result = genbound.evaluate(path, claims=["pass_at[2] >= 0.3", "pass_at[4] >= 0.9"])
    assert [claim.estimate for claim in result.claims] == pytest.approx([0.5, 1])
    path = write(logs.inspect_log([[mark] for mark in MARKS]))
    assert genbound.evaluate(path, claims=["pass_at[1] >= 0.8"]).passed
    with refused("too_few", "claims"):
        genbound.evaluate(path, claims=["pass_at[2] >= 0.8"])


def test_several_metrics_or_filters_are_a_question(write):
    path = write([logs.harness_line(doc, acc=doc % 2, acc_norm=1) for doc in range(20)])
    with refused("ambiguous", "grade", "'acc'", "'acc_norm'"):
        genbound.evaluate(path)
    assert genbound.evaluate(path, grade="acc").metrics[0].estimate == 0.5
    filters = {"strict": 0, "loose": 1}.items()
    path = write([logs.harness_line(d, name, em=v) for name, v in filters for d in range(20)])
    with refused("ambiguous", "grade", "strict", "loose"):
        genbound.evaluate(path)


def test_several_providers_are_never_pooled(write):
    path = write(promptfoo(PASSED, [False] * 100))
    with refused("ambiguous", "where", "provider0", "provider1"):
        genbound.evaluate(path, group="model")
    result = genbound.evaluate(path, where={"model": "provider0"})
    assert (result.n, result.metrics[0].estimate) == (100, 0.9)


@pytest.mark.parametrize(
    "log",
    [logs.inspect_log([["C"]] * 60 + [[None]] * 40), promptfoo([True] * 60 + [None] * 40)],
    ids=["inspect", "promptfoo"],
)
def test_samples_that_ended_in_an_error_are_never_dropped(write, log):
    with refused("missing_values", "grade", "40 of 100", "`unanswered`"):
        genbound.evaluate(write(log))
    result = genbound.evaluate(write(log), claims=["accuracy >= 0.8"], unanswered="worst")
    assert (result.claims[0].verdict, result.claims[0].estimate) == ("fails", 0.6)


def test_a_logs_grade_cannot_be_taken_for_a_loss(write):
    with refused("conflict", "loss", "`grade`"):
        genbound.evaluate(write(logs.inspect_log([["I"]] * 10)), loss="match")


def test_a_nested_field_gives_the_groups(write):
    path = write([logs.harness_line(doc, acc=float(doc % 3 > 0)) for doc in range(90)])
    result = genbound.evaluate(path, group="doc.level", claims=["worst_group_accuracy >= 0.5"])
    assert (result.claims[0].verdict, result.claims[0].worst_group) == ("fails", 0)


@pytest.mark.slow
def test_an_uploaded_log_is_gated_over_http_by_a_claim_in_text(write, embedded):
    with genbound.Client(embedded.url) as client:
        log = client.upload(write(logs.inspect_log([[mark] * 2 for mark in MARKS])))
    request = {"table": {"dataset": log.id}, "claims": ["pass@2 >= 80%"]}
    (claim,) = embedded.submit("evaluate", request, wait=60)["result"]["claims"]
    assert (claim["verdict"], claim["low"]) == ("holds", pytest.approx(beta.ppf(0.05, 90, 11)))


def test_stacked_logs_pool_the_tries_of_a_question_but_not_of_two_tasks_that_share_ids(tmp_path):
    right, wrong = tmp_path / "right.json", tmp_path / "wrong.json"
    right.write_text(json.dumps(logs.inspect_log([["C", "C"]] * 50)))
    for wording, chance in [("question", 5 / 6), ("riddle", 0.5)]:
        text = json.dumps(logs.inspect_log([["I", "I"]] * 50))
        wrong.write_text(text.replace("question", wording))
        result = genbound.evaluate({"dataset": right, "stack": [wrong]}, claims=["pass_at[2] >= 0"])
        assert result.claims[0].estimate == pytest.approx(chance)


def test_a_metric_whose_direction_the_log_does_not_give_is_not_taken_for_a_grade(write):
    log = write([logs.harness_line(doc, toxic=float(bad)) for doc, bad in enumerate(PASSED)])
    with pytest.raises(genbound.InvalidInput) as caught:
        genbound.evaluate(log, claims=["accuracy >= 0.8"])
    assert caught.value.code == "required"
    assert not genbound.evaluate(log, loss="toxic", claims=["loss <= 0.2"]).passed
