"""The guard finds rows that are tied together, whatever the column is called, and no others."""

import numpy as np
import pytest

from tests.evaluation.tied_rows import ORDINARY, TIED, questions, sick_patients, suspects

DRAWS = 20


def share_suspected(case, draws=DRAWS):
    rng = np.random.default_rng(1)
    return np.mean([bool(suspects(case.draw(rng), case.metric)) for _ in range(draws)])


@pytest.mark.parametrize("name", TIED)
def test_tied_rows_are_found(name):
    assert share_suspected(TIED[name]) >= 0.85


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_columns_are_let_be(name):
    assert share_suspected(ORDINARY[name]) <= 0.15


@pytest.mark.parametrize("case", [*TIED.values(), *ORDINARY.values()])
def test_neither_the_order_of_the_rows_nor_the_name_of_the_column_matters(case):
    rng = np.random.default_rng(2)
    table = case.draw(rng)
    order = rng.permutation(len(table["label"]))
    other = {"MRN" if name == "extra" else name: cells[order] for name, cells in table.items()}
    first, second = suspects(table, case.metric), suspects(other, case.metric)
    assert [each.sign for each in first] == [each.sign for each in second]
    for one, two in zip(first, second, strict=True):
        assert np.array_equal(one.codes[order], two.codes)


def test_repeats_within_a_rare_class_bear_on_its_recall_and_not_on_accuracy():
    table = sick_patients(np.random.default_rng(0))
    assert [each.column for each in suspects(table, "recall")] == ["extra"]
    assert not suspects(table)


def test_repeats_are_found_where_there_is_no_error_to_compare():
    (found,) = suspects(questions(np.random.default_rng(0), accuracy=1.0))
    assert np.bincount(found.codes).tolist() == [8] * 100
    assert "'extra'" in found.sentence


@pytest.mark.parametrize("gap", [None, ""])
def test_rows_without_an_id_are_each_on_their_own(gap):
    table = questions(np.random.default_rng(0))
    table["extra"] = [gap] * 80 + table["extra"][80:].tolist()
    (found,) = suspects(table)
    assert sorted(np.bincount(found.codes)) == [1] * 80 + [8] * 90


def test_beside_a_cluster_only_a_wider_id_is_suspected():
    table = questions(np.random.default_rng(0))
    rows = np.arange(800)
    table |= {"half": rows // 4, "attempt": rows % 8}
    assert not suspects(table, cluster="extra")
    assert [each.column for each in suspects(table, cluster="half")] == ["extra"]


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_ids_may_be_any_numbers(scale):
    table = questions(np.random.default_rng(0), name=lambda ids: (ids - 50) * scale)
    assert suspects(table)
