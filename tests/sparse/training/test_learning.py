import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.decomposition import MiniBatchDictionaryLearning

import genbound
from genbound.sparse import encode, learn_dictionary
from tests.refusals import refused
from tests.sparse.solver.optimality import random_problem, unit

DIGITS = unit(load_digits().data)


def test_it_recovers_a_planted_dictionary():
    generator = np.random.default_rng(0)
    _, planted = random_problem(1, 12, 20)
    codes = generator.normal(size=(4000, 12)) * (generator.random((4000, 12)) < 0.15)
    learned = learn_dictionary(codes @ planted, 12, 0.1, steps=200).dictionary
    np.testing.assert_allclose(np.linalg.norm(learned, axis=1), 1)
    assert abs(learned @ planted.T).max(axis=0).min() > 0.99


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_it_serves_held_out_samples_as_well_as_scikit_learn():
    peer = MiniBatchDictionaryLearning(20, alpha=0.1, max_iter=3, random_state=0).fit(DIGITS[::2])
    ours = learn_dictionary(DIGITS[::2], 20, 0.1).dictionary
    mine, theirs = (
        encode(DIGITS[1::2], d, 0.1).objectives.mean() for d in (ours, peer.components_)
    )
    assert mine <= theirs


def test_dead_atoms_are_replaced():
    samples = np.hstack([DIGITS, np.zeros((len(DIGITS), 4))])
    initial = np.vstack([samples[:6], np.eye(68)[64:]])
    learned = learn_dictionary(samples, 10, 0.1, initial=initial)
    assert learned.replaced >= 4
    assert len(set(encode(samples, learned.dictionary, 0.1).codes.indices)) == 10


@pytest.mark.parametrize("seed", range(8))
def test_atoms_that_start_as_twins_leave_no_cluster_unserved(seed):
    generator = np.random.default_rng(0)
    samples = unit(
        np.eye(5)[generator.integers(3, size=900)] + 0.01 * generator.normal(size=(900, 5))
    )
    learned = learn_dictionary(samples, 3, 0.5, steps=30, seed=seed).dictionary
    assert abs(learned[:, :3]).max(axis=0).min() > 0.99


def test_the_seed_decides_it_and_the_threads_do_not():
    def learn(**options):
        return learn_dictionary(DIGITS, 16, 0.1, steps=10, **options).dictionary

    np.testing.assert_array_equal(learn(threads=1), learn(threads=2))
    assert not np.array_equal(learn(), learn(seed=1))


def test_the_experiment_reports_the_objective_of_its_dictionary():
    result = genbound.run("dictionary-learn", samples=DIGITS, atoms=16, l1=0.1)
    assert result.objective == pytest.approx(
        encode(DIGITS, result.dictionary, 0.1).objectives.mean()
    )


def test_a_bad_row_is_named():
    samples = DIGITS.copy()
    samples[1234, 5] = np.nan
    with refused("missing_values", "samples", "row 1234"):
        learn_dictionary(samples, 16, 0.1)


def planted_signals(positive):
    generator = np.random.default_rng(0)
    _, atoms = random_problem(1, 8, 24)
    codes = generator.normal(size=(2000, 8)) * (generator.random((2000, 8)) < 0.2)
    if positive:
        atoms, codes = unit(np.maximum(atoms, 0)), abs(codes)
    return codes @ atoms + 0.01 * generator.normal(size=(2000, 24)), atoms


@pytest.mark.parametrize(
    "mode",
    [
        {"l1": 0.1, "positive": True, "positive_atoms": True},
        {"nonzeros": 2},
        {"l1": 0.1, "mask": np.random.default_rng(1).random((2000, 24)) < 0.7},
    ],
    ids=" ".join,
)
def test_planted_atoms_are_recovered_in_other_modes(mode):
    samples, planted = planted_signals("positive" in mode)
    samples = np.where(mode.get("mask", True), samples, np.nan)
    learned = learn_dictionary(samples, 8, steps=200, batch_size=256, **mode).dictionary
    assert abs(learned @ planted.T).max(axis=0).min() > 0.98
    assert (learned.min() >= 0) == ("positive_atoms" in mode)


def test_two_stains_are_separated():
    stains = unit(np.array([[0.65, 0.7, 0.29], [0.07, 0.99, 0.11]]))
    generator = np.random.default_rng(0)
    amounts = generator.exponential(size=(5000, 2)) * (generator.random((5000, 2)) < 0.6)
    mode = {"positive": True, "positive_atoms": True}
    learned = learn_dictionary(amounts @ stains, 2, 0.1, **mode).dictionary
    assert (learned @ stains.T).max(axis=0).min() > 0.995
