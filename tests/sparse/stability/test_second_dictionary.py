"""The limits on new samples under a known second dictionary, and the pairing of its atoms."""

from itertools import permutations

import numpy as np
import pytest
from scipy.stats import beta, binom

from genbound.sparse import encode, learn_dictionary
from genbound.sparse.stability.matching import Pairing
from tests import running
from tests.refusals import refused
from tests.sparse.cases import unit

GENERATOR = np.random.default_rng(8)
FIRST = unit(GENERATOR.normal(size=(30, 20)))
SECOND = unit(FIRST + 0.002 * GENERATOR.normal(size=FIRST.shape))
POPULATION = unit(GENERATOR.normal(size=(20_000, 20)))
SAMPLES = POPULATION[:300]
WEIGHTS = GENERATOR.normal(size=(3, 30))
ORDER, SIGNS = GENERATOR.permutation(30), GENERATOR.choice([-1, 1], (30, 1))
MASK = GENERATOR.random(SAMPLES.shape) < 0.8
MODES = [
    {"l1": 0.1},
    {"l1": 0.1, "l2": 0.1, "positive": True},
    {"l1": np.linspace(0.05, 0.3, 30)},
    {"nonzeros": 5},
    {"max_error": 0.3},
    {"l1": 0.1, "mask": MASK},
]
each_mode = pytest.mark.parametrize("mode", MODES, ids=" ".join)


def run(**fields):
    usual = {"samples": SAMPLES, "dictionary": FIRST, "second_dictionary": SECOND}
    return running.run("sparse-stability", **(usual | fields))


def truth(samples, **mode):
    """For each sample: whether its atoms hold, and its prediction; their overlap; the movement."""
    old, new = (encode(samples, atoms, **mode).codes.toarray() for atoms in (FIRST, SECOND))
    both, either = ((old != 0) & (new != 0)).sum(1), ((old != 0) | (new != 0)).sum(1)
    holds = (old @ WEIGHTS.T).argmax(1) == (new @ WEIGHTS.T).argmax(1)
    return both == either, holds, both / either, np.linalg.norm(new - old, axis=1)


@each_mode
def test_the_limits_are_exact_ones_that_share_delta(mode):
    samples = np.where(MASK, SAMPLES, np.nan) if "mask" in mode else SAMPLES
    result = run(samples=samples, weights=WEIGHTS, candidates=2, **mode)
    change, (same, holds, shared, moved) = result.change, truth(samples, **mode)
    assert result.status == change.agreement.status == "certified"
    assert 0 < same.sum() < 300
    assert (change.same_atoms.dense(bool) == same).all()
    for bound, count in (
        (change.agreement, same.sum()),
        (change.prediction_agreement, holds.sum()),
    ):
        assert bound.value == pytest.approx(beta.ppf(0.05 / 8, count, 301 - count))
    assert change.agreement.value < change.overlap.value < shared.mean()
    below = np.count_nonzero(moved <= change.movement_limit.value)
    assert binom.sf(below - 1, 300, 0.95) <= 0.05 / 8 < binom.sf(below - 2, 300, 0.95)
    assert "of new samples" in result.summary.splitlines()[0]


def test_the_limits_hold_together_as_often_as_promised():
    same, holds, shared, moved = truth(POPULATION, l1=0.1)
    misses = 0
    for samples in np.split(POPULATION[:6000], 100):
        change = run(samples=samples, l1=0.1, weights=WEIGHTS, delta=0.3, spare_atoms=0).change
        limit = change.movement_limit
        assert limit.status == "certified"
        misses += (
            change.agreement.value > same.mean()
            or change.prediction_agreement.value > holds.mean()
            or change.overlap.value > shared.mean()
            or np.mean(moved <= limit.value) < limit.terms["share"]
        )
    assert 0 < misses <= 30


def test_copies_of_a_sample_add_no_evidence():
    copied = np.tile(SAMPLES[:20], (15, 1))
    once, often = (run(samples=rows, l1=0.1).change for rows in (SAMPLES[:20], copied))
    assert often.agreement.value <= once.agreement.value
    assert often.movement_limit.status == "not_applicable"
    assert once.movement_limit.terms["share"] == 0.81
    declared = run(samples=copied, l1=0.1, natural_repeats=True).change
    assert declared.agreement.value > once.agreement.value


def test_a_code_that_is_not_unique_counts_as_changed():
    doubled = np.vstack([FIRST, FIRST])
    change = run(dictionary=doubled, second_dictionary=doubled, l1=0.1).change
    assert change.agreement.value == 0


@pytest.mark.parametrize("mode", [{"l1": 0.2}, {"nonzeros": 2}], ids=" ".join)
def test_the_samples_that_a_dictionary_was_learned_from_certify_nothing(mode):
    learned = learn_dictionary(SAMPLES, 60, steps=20, **mode).dictionary
    fields = {"dictionary": learned, "second_dictionary": learned.round(2)} | mode
    assert run(**fields).change.agreement.status == "estimated"
    assert run(**fields, samples=POPULATION[-300:]).change.agreement.status == "certified"


def test_the_order_of_the_rows_does_not_matter():
    forward, backward = (run(samples=rows, l1=0.1) for rows in (SAMPLES, SAMPLES[::-1]))
    assert forward.summary == backward.summary


@each_mode
def test_matching_undoes_a_change_of_order_and_signs(mode):
    signs = np.ones_like(SIGNS) if mode.get("positive") else SIGNS
    plain = run(weights=WEIGHTS, **mode).change
    shuffled = (signs * SECOND)[ORDER]
    matched = run(second_dictionary=shuffled, match_atoms=True, weights=WEIGHTS, **mode).change
    assert (ORDER[matched.matching.partners.dense(int)] == range(30)).all()
    assert (matched.matching.signs.dense() == signs.ravel()).all()
    assert matched.agreement == plain.agreement
    assert matched.prediction_agreement == plain.prediction_agreement
    assert matched.moved.dense() == pytest.approx(plain.moved.dense(), abs=1e-7)
    assert matched.distance == pytest.approx(plain.distance)
    assert matched.certified_count == plain.certified_count


def test_another_order_is_pointed_out_but_not_undone_unasked():
    result = run(second_dictionary=FIRST[ORDER], l1=0.1)
    assert "same atoms in another order" in result.summary
    assert result.change.agreement.value == 0
    assert "match_atoms" not in run(l1=0.1).summary


def test_an_opposite_atom_is_no_partner_for_non_negative_codes():
    change = run(second_dictionary=SIGNS * FIRST, match_atoms=True, l1=0.1, positive=True).change
    flipped = np.flatnonzero(SIGNS < 0).tolist()
    assert change.matching.unmatched == change.matching.unmatched_second == flipped


def test_a_code_that_uses_an_atom_without_a_partner_has_changed():
    second = np.vstack([SECOND[2:], POPULATION[-3:]])
    change = run(second_dictionary=second, match_atoms=True, l1=0.2).change
    assert (change.matching.unmatched, change.matching.unmatched_second) == ([0, 1], [28, 29, 30])
    old = np.pad(encode(SAMPLES, FIRST, 0.2).codes.toarray(), [(0, 0), (0, 3)])
    new = np.pad(encode(SAMPLES, second, 0.2).codes.toarray(), [(0, 0), (2, 0)])
    assert (change.same_atoms.dense(bool) == ((old != 0) == (new != 0)).all(axis=1)).all()
    assert change.moved.dense() == pytest.approx(np.linalg.norm(new - old, axis=1))
    assert (change.moved.dense() <= change.movement_bound.dense()).all()
    assert (change.distance, change.certified_count) == (None, 0)
    with refused("ambiguous", "match_atoms", "row 28"):
        run(second_dictionary=second, match_atoms=True, l1=np.full(30, 0.2))


@pytest.mark.parametrize("seed", range(10))
def test_the_pairing_is_the_best_of_all(seed):
    first, second = unit(np.random.default_rng(seed).normal(size=(2, 5, 3)))
    scores = np.abs(first @ second.T)
    scores[scores < 0.7] = 0
    pairing = Pairing.closest(first, second, 0.7, signed=True)
    best = max(scores[range(5), order].sum() for order in permutations(range(5)))
    assert scores[pairing.paired, pairing.partners[pairing.paired]].sum() == pytest.approx(best)


def test_zero_atoms_and_parallel_ones_find_their_own_partners():
    first = np.array([[0, 0], [1, 0], [3, 0], [0, 1.0]])
    assert Pairing.closest(first, first[::-1], 0.9, signed=True).partners.tolist() == [3, 2, 1, 0]


def test_the_plot_marks_this_change():
    result = run(l1=0.1)
    point = result.plots()["radii"].series[-1]
    assert (point.x, point.y) == ([result.change.distance], [result.change.agreement.value])
