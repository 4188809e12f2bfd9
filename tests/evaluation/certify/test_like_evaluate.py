"""`certify` accepts, refuses and doubts the same held-out tables as `evaluate`."""

import numpy as np
import pandas as pd
import pytest

import genbound
from tests.evaluation.tied_rows import ORDINARY, TIED, questions
from tests.refusals import refused


def certify(table, **fields):
    frame = pd.DataFrame(table)
    columns = {f"{name}s": {"dataset": frame, "column": name} for name in ("label", "prediction")}
    return genbound.certify(**columns, **fields)


def evaluate(table, **fields):
    claims = ["error <= 0.9"]
    return genbound.evaluate(table, label="label", prediction="prediction", claims=claims, **fields)


@pytest.mark.parametrize("name", [n for n, case in TIED.items() if case.metric == "accuracy"])
def test_tied_rows_get_no_certificate_unless_declared_independent(name):
    table = TIED[name].draw(np.random.default_rng(0))
    result = certify(table)
    assert result.certificate.status == "estimated"
    assert "'extra'" in result.summary
    assert certify(table, independent_rows=True).certificate.status == "certified"


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_table_gets_the_limit_that_evaluate_gives(name):
    table = ORDINARY[name].draw(np.random.default_rng(0))
    certificate = certify(table).certificate
    assert certificate.status == "certified"
    assert certificate.value == pytest.approx(evaluate(table).claims[0].bound.value, rel=1e-9)


def test_the_ids_may_stand_beside_the_losses_or_in_only_one_of_two_files():
    table = pd.DataFrame(questions(np.random.default_rng(0)))
    table["loss"] = table["label"] != table["prediction"]
    from_losses = genbound.certify(losses={"dataset": table, "column": "loss"})
    from_two = genbound.certify(
        predictions=table["prediction"].to_numpy(),
        labels={"dataset": table[["label", "extra"]], "column": "label"},
    )
    assert from_losses.certificate.status == from_two.certificate.status == "estimated"


def test_classes_that_are_coded_apart_are_refused_by_both():
    labels = np.arange(60) % 3
    table = {"label": labels, "prediction": labels + 1}
    with refused("mismatch", "prediction"):
        evaluate(table)
    with refused("mismatch", "predictions"):
        certify(table)


def test_numbers_written_as_text_are_accepted_by_both():
    table = {"label": [1, 0, 1], "prediction": ["1", "0", "0"]}
    from_lists = genbound.certify(predictions=table["prediction"], labels=table["label"])
    assert from_lists.empirical_risk == pytest.approx(evaluate(table).claims[0].estimate)


def test_a_rare_large_loss_cannot_hide_behind_a_default_range():
    losses = np.random.default_rng(0).exponential(0.02, 300)
    with refused("required", "loss_bound"):
        genbound.certify(losses=losses)
    # One row in 333 with a loss of 12 gives a mean of 0.056, and is often absent from 300 rows.
    assert genbound.certify(losses=losses, loss_bound=12).certificate.value > 0.056


def test_a_column_of_weights_is_pointed_out():
    table = {"label": [0, 1, 1], "prediction": [0, 1, 0], "sample_weight": [1, 2, 9]}
    assert "'sample_weight'" in certify(table).warnings[0]
