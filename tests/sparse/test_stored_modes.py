"""Every mode through the experiments and the estimator, and as a model stores it."""

import numpy as np
import pandas as pd
import pytest

import genbound
from genbound.sparse import SparseEncoder, encode, learn_dictionary
from tests.refusals import refused
from tests.sparse.samples import quick
from tests.sparse.solver.optimality import random_problem

SAMPLES, DICTIONARY = random_problem(60, 10, 4)
MASK = np.random.default_rng(0).random(SAMPLES.shape) < 0.8
MODES = [
    {"l1": 0.1, "positive": True},
    {"l1": np.linspace(0.05, 0.3, 10)},
    {"nonzeros": 2},
    {"nonzeros": 3, "max_error": 0.1},
    {"max_error": 0.1},
]
each_mode = pytest.mark.parametrize("mode", MODES, ids=" ".join)


@each_mode
def test_a_learned_model_encodes_in_the_mode_that_it_was_learned_in(mode):
    learned = genbound.run("dictionary-learn", samples=SAMPLES, atoms=10, steps=5, **mode)
    direct = learn_dictionary(SAMPLES, 10, steps=5, **mode).dictionary
    np.testing.assert_array_equal(learned.dictionary, direct)
    found, expected = (
        genbound.run("sparse-encode", samples=SAMPLES, model=learned.model),
        encode(SAMPLES, direct, **mode),
    )
    assert (found.codes != expected.codes).nnz == 0
    assert found.objective == pytest.approx(learned.objective)
    assert found.duality_gap == expected.duality_gap


@each_mode
@pytest.mark.parametrize("mask", [None, MASK], ids=["whole", "masked"])
def test_the_estimator_and_the_experiment_give_the_codes_of_encode(mode, mask):
    mode = mode | {"nonzeros": 4} if mask is not None and "max_error" in mode else mode
    samples = 3 * (SAMPLES if mask is None else np.where(mask, SAMPLES, np.nan))
    expected = encode(samples, DICTIONARY, mask=mask, **mode)
    estimator = SparseEncoder(dictionary=DICTIONARY, **mode)
    np.testing.assert_array_equal(
        estimator.fit_transform(samples, mask=mask), expected.codes.toarray()
    )
    assert estimator.score(samples, mask=mask) == -expected.objectives.mean()
    served = genbound.run(
        "sparse-encode", samples=samples, mask=mask, model=estimator.model_.to_dataset()
    )
    assert (served.codes != expected.codes).nnz == 0


@pytest.mark.parametrize("mode", [*MODES[1:], {"l1": 0.1, "mask": MASK}], ids=" ".join)
def test_no_radius_or_margin_is_claimed_for_another_mode(mode):
    fields = {"samples": SAMPLES, "dictionary": DICTIONARY} | mode
    stability = genbound.run("sparse-stability", **fields, perturbation=1e-3)
    analysis = genbound.run("dictionary-analyze", **fields)
    assert stability.status == analysis.status == "not_applicable"
    assert stability.radius is stability.change is analysis.margins is None
    assert [(each.name, each.holds) for each in stability.conditions] == [("one-penalty", False)]
    assert analysis.mean_sparsity == encode(**fields).codes.nnz / len(SAMPLES)


def test_the_learning_bounds_do_not_apply_to_non_negative_codes():
    result = quick(positive=True)
    assert result.certificate.value < 0.2
    for report in (result.overcomplete, result.dimension_free):
        assert report.bound.status == "not_applicable"
        assert "plain-codes" in [
            each.name for each in report.bound.conditions if each.holds is False
        ]


def test_a_request_may_repeat_its_models_mode_but_not_change_it():
    fields = {"samples": SAMPLES, "model": {"dictionary": DICTIONARY, "nonzeros": [2]}}
    assert genbound.run("sparse-encode", **fields, nonzeros=2).largest_support == 2
    for name, value in {"nonzeros": 3, "l1": 0.1, "positive": True, "max_error": 0.0}.items():
        with refused("conflict", name):
            genbound.run("sparse-encode", **fields, **{name: value})


def test_a_model_matches_a_table_by_the_names_of_its_columns():
    table = pd.DataFrame(SAMPLES, columns=list("abcd"))
    learned = genbound.run("dictionary-learn", samples=table, atoms=5, l1=0.1, steps=3).model
    for model in (learned, SparseEncoder(5, steps=3).fit(table).model_.to_dataset()):
        straight, turned = (
            genbound.run("sparse-encode", samples=each, model=model).codes
            for each in (table, table[list("dcba")])
        )
        assert (straight != turned).nnz == 0


TABLE, SEEN = (pd.DataFrame(each, columns=list("abcd")) for each in (SAMPLES, MASK))
NAMED_ATOMS = pd.DataFrame(DICTIONARY, columns=list("abcd"))
MASKED_CODERS = {
    "encode": lambda x, mask: encode(x, NAMED_ATOMS, 0.1, mask=mask).codes.toarray(),
    "estimator": lambda x, mask: (
        SparseEncoder(dictionary=DICTIONARY).fit(TABLE).transform(x, mask=mask)
    ),
    "experiment": lambda x, mask: genbound.run(
        "sparse-encode", samples=x, dictionary=NAMED_ATOMS, l1=0.1, mask=mask
    ).codes.toarray(),
}


@pytest.mark.parametrize("coder", MASKED_CODERS.values(), ids=MASKED_CODERS)
def test_a_mask_stays_with_the_columns_of_its_table(coder):
    expected, turned = encode(SAMPLES, DICTIONARY, 0.1, mask=MASK).codes.toarray(), list("dcba")
    gaps = TABLE.where(SEEN)
    for samples, mask in [(TABLE[turned], SEEN[turned]), (gaps, SEEN[turned]), (gaps, MASK)]:
        np.testing.assert_allclose(coder(samples, mask), expected, atol=1e-12)
    with refused("ambiguous", "mask"):
        coder(TABLE[turned], MASK[:, ::-1])
    with refused("missing_values", "samples", "row "):
        coder(gaps, SEEN | True)


def test_learning_matches_a_mask_to_a_table_with_gaps():
    gaps, mask, settings = TABLE.where(SEEN), SEEN[list("dcba")], {"l1": 0.1, "steps": 3}
    expected = learn_dictionary(SAMPLES, 5, mask=MASK, **settings).dictionary
    served = genbound.run("dictionary-learn", samples=gaps, atoms=5, mask=mask, **settings)
    for found in (served, learn_dictionary(gaps, 5, mask=mask, **settings)):
        np.testing.assert_allclose(found.dictionary, expected)
    np.testing.assert_allclose(
        SparseEncoder(5, **settings).fit(gaps, mask=mask).components_,
        SparseEncoder(5, **settings).fit(SAMPLES, mask=MASK).components_,
    )


@pytest.mark.parametrize("dtype", ["boolean", "Int64", "float32"])
def test_a_column_of_any_type_may_have_gaps_under_a_mask(dtype):
    table = pd.DataFrame({"a": [1.5, 2.0], "b": pd.Series([1, None]).astype(dtype)})
    found = genbound.run(
        "sparse-encode", samples=table, dictionary=np.eye(2), l1=0.5, mask=table.notna()
    )
    np.testing.assert_allclose(found.codes.toarray(), [[1, 0.5], [1.5, 0]])
