import numpy as np
import pytest
from scipy.stats import chisquare

from tests import running
from tests.bounds.premises.tables import audit, coins
from tests.refusals import refused


def plan(**fields):
    result = running.run("supersample-plan", **fields)
    return result, *(each.dense(int) for each in (result.pairs, result.masks, result.train_rows))


@pytest.mark.parametrize("runs", [1, 7, 30])
def test_each_row_is_paired_once_and_trained_on_in_half_of_the_runs(runs):
    result, pairs, masks, rows = plan(size=101, runs=runs)
    assert (result.n, pairs.shape, masks.shape) == (50, (50, 2), (runs, 50))
    assert len(np.unique(pairs)) == 100
    assert set(masks.sum(axis=0)) == {runs // 2, (runs + 1) // 2}
    assert (rows == pairs[np.arange(50), masks]).all()


def test_one_runs_mask_is_independent_fair_coins():
    _, pairs, masks, _ = plan(size=48_000, runs=3)
    for mask in masks:
        assert chisquare(np.bincount(mask.reshape(-1, 3) @ [4, 2, 1])).pvalue > 1e-3
    assert abs(np.corrcoef(pairs.T)[0, 1]) < 0.03


def test_supersamples_share_no_row():
    _, pairs, masks, rows = plan(size=100, runs=4, supersamples=3)
    assert (pairs.shape, masks.shape, rows.shape) == ((3, 16, 2), (3, 4, 16), (3, 4, 16))
    assert len(np.unique(pairs)) == 96


def test_the_seed_alone_fixes_the_plan():
    first, again, other = (plan(size=50, runs=5, seed=seed)[3] for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


def test_a_few_pairs_can_be_drawn_from_a_huge_table():
    assert plan(size=2**53, n=5, runs=2)[1].max() > 2**40


def test_the_resolution_is_what_the_audit_reads_on_noise():
    result, _, masks, _ = plan(size=2000, runs=30)
    found = audit(coins(np.random.default_rng(0), 30, 1000, 2), masks)
    promised = result.resolution
    assert found.bounds["e-cmi"].value == pytest.approx(promised.per_sample_floor, rel=0.05)
    floor = found.bounds["pooled"].terms["noise_floor"]
    assert floor == pytest.approx(promised.pooled_floor, rel=0.15)
    assert found.gap.standard_error == pytest.approx(promised.gap_standard_error, rel=0.3)
    scatter = np.asarray(found.memorization).std()
    assert scatter == pytest.approx(promised.memorization_standard_error, rel=0.05)
    assert plan(size=2000, runs=9)[0].resolution.per_sample_floor is None


@pytest.mark.parametrize("fields", [{"n": 6}, {"supersamples": 6}])
def test_asking_for_more_rows_than_there_are_is_refused(fields):
    with refused("too_few", *fields, 12):
        plan(size=11, runs=2, **fields)
