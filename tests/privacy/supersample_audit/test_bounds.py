import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import rel_entr
from scipy.stats import binom, binomtest
from sklearn.metrics import mutual_info_score

from genbound.operations.operation import no_progress
from genbound.privacy.supersample_audit import operation
from tests import running
from tests.bounds.premises.tables import (
    audit,
    coins,
    hide_members,
    information,
    pair_informations,
    values,
)

PER_SAMPLE = ["f-cmi", "e-cmi", "loss-difference", "binary-kl", "interpolating"]


def leaky_table(rng, runs, n):
    """Three classes; a member is predicted rightly more often than a ghost."""
    masks, labels = coins(rng, runs, n), rng.integers(3, size=(n, 2))
    recalled = (masks[..., None] == np.arange(2)) & (rng.random((runs, n, 2)) < 0.6)
    predictions = np.where(recalled, labels, rng.integers(3, size=(runs, n, 2)))
    return (predictions != labels).astype(int), masks, predictions


def test_each_bound_matches_its_definition():
    losses, masks, predictions = leaky_table(np.random.default_rng(0), 40, 50)
    result, differences = audit(losses, masks, predictions=predictions), np.diff(losses)[..., 0]
    found = values(result)
    for name, table in [
        ("f-cmi", predictions),
        ("e-cmi", losses),
        ("loss-difference", differences),
    ]:
        assert found[name] == pytest.approx(np.sqrt(2 * pair_informations(table, masks)).mean())
    nats = information(differences.ravel().tolist(), masks.ravel().tolist())
    assert found["pooled"] == pytest.approx(np.sqrt(2 * np.mean(differences**2) * nats))
    train = np.take_along_axis(losses, masks[..., None], -1).mean()
    middle = train + found["binary-kl"] / 2
    divergence = rel_entr(train, middle) + rel_entr(1 - train, 1 - middle)
    assert divergence == pytest.approx(pair_informations(losses, masks).mean())
    assert result.train_loss.mean == pytest.approx(train)
    assert result.gap.mean == pytest.approx(np.mean(differences * (1 - 2 * masks)))
    assert found["loss-difference"] < found["e-cmi"] < found["f-cmi"]
    spreads = np.mean(differences**2, axis=0) * pair_informations(differences, masks)
    tighter = result.bounds["loss-difference"].alternatives[0]
    assert tighter.value == pytest.approx(np.sqrt(2 * spreads).mean())


def test_the_plug_in_term_is_the_usual_estimate():
    losses, masks, _ = leaky_table(np.random.default_rng(1), 30, 20)
    nats = [mutual_info_score(losses[:, i] @ [2, 1], masks[:, i]) for i in range(20)]
    usual = np.sqrt(2 * np.array(nats)).mean()
    assert audit(losses, masks).bounds["e-cmi"].terms["plug_in"] == pytest.approx(usual)


def test_the_standard_error_is_the_jackknife_over_runs():
    losses, masks, _ = leaky_table(np.random.default_rng(2), 12, 30)
    rest = [values(audit(np.delete(losses, r, 0), np.delete(masks, r, 0))) for r in range(12)]
    for name, found in audit(losses, masks).bounds.items():
        if found.value is not None:
            expected = np.sqrt(11 * np.var([each[name] for each in rest]))
            assert found.standard_error == pytest.approx(expected), name


@pytest.mark.parametrize("seed", range(5))
def test_pure_noise_reads_under_five_hundredths_where_the_usual_estimate_reads_031(seed):
    rng = np.random.default_rng(seed)
    result = audit(coins(rng, 30, 1000, 2), coins(rng, 30, 1000))
    usual = result.bounds["e-cmi"]
    assert usual.terms["plug_in"] == pytest.approx(0.31, abs=0.015)
    assert usual.terms["noise_floor"] == pytest.approx(usual.value, abs=0.015)
    assert usual.interval[0] < 0.01
    assert result.bounds[result.best].value <= 0.05
    assert (result.memorized, result.warnings) == (0, [])


@pytest.mark.parametrize("runs", [1, 2, 3, 9, 10, 11, 30, 200])
@pytest.mark.parametrize("ghosts", ["always wrong", "fresh coins", "fixed coins"])
def test_no_bound_reads_below_a_perfect_memorizers_gap(runs, ghosts):
    rng = np.random.default_rng(runs)
    masks = coins(rng, runs, 400)
    wrong = {"always wrong": 1, "fresh coins": coins(rng, runs, 400, 2)}.get(
        ghosts, coins(rng, 400, 2)
    )
    losses = hide_members(wrong, masks)
    result = audit(losses, masks, predictions=losses ^ coins(rng, 400, 2))
    assert result.gap.mean > 0.4
    assert len(values(result)) == (6 if runs >= 10 else 1)
    assert min(values(result).values()) >= result.gap.mean


def test_the_interpolating_bound_is_exact_when_every_ghost_is_wrong():
    masks = coins(np.random.default_rng(0), 20, 50)
    found = audit(hide_members(1, masks), masks).bounds["interpolating"]
    assert found.value == pytest.approx(1)
    assert found.terms["information"] == pytest.approx(np.log(2))


@pytest.mark.parametrize("runs", [1, 2, 9])
def test_too_few_runs_give_no_per_sample_bound(runs):
    masks = coins(np.random.default_rng(0), runs, 100)
    losses = hide_members(1, masks)
    result = audit(losses, masks, predictions=losses.copy())
    for name in PER_SAMPLE:
        found = result.bounds[name]
        assert (found.status, found.value) == ("not_applicable", None)
        assert any(f"{10 - runs} more runs" in (each.cure or "") for each in found.conditions)
    pooled = result.bounds["pooled"]
    assert (pooled.interval is None) == (pooled.standard_error is None) == (runs == 1)
    assert len(result.plots()["bounds"].series) == 3


@pytest.mark.slow
@settings(max_examples=120)
@given(
    shape=st.tuples(st.integers(1, 3), st.sampled_from([1, 2, 10, 13, 45]), st.integers(1, 9)),
    shift=st.sampled_from([0, 1e-3, -0.04, 0.3, 1]),
    noise=st.sampled_from([0, 1e-3, 0.2, 5]),
    centre=st.sampled_from([0, 0.2, 0.5, 1]),
    scale=st.sampled_from([1.0, 1e-30, 7.5, 1e40]),
    levels=st.none() | st.integers(2, 16),
    seed=st.integers(0, 99),
)
def test_real_losses_never_give_a_bound_below_the_gap(
    shape, shift, noise, centre, scale, levels, seed
):
    rng = np.random.default_rng(seed)
    masks = coins(rng, *shape)
    losses = centre + hide_members(shift, masks) + noise * rng.standard_normal((*shape, 2))
    result = audit(losses.clip(0, 1) * scale, masks, loss_bound=scale, levels=levels)
    for found in result.bounds.values():
        if found.value is not None:
            assert found.value >= abs(result.gap.mean) - 1e-14 * scale
            low, high = found.interval or [found.value] * 2
            assert low <= found.value <= high


def test_a_gap_that_rounding_hides_is_paid_for():
    masks = coins(np.random.default_rng(0), 30, 200)
    found = audit(0.1 + hide_members(0.04, masks), masks, levels=2, loss_bound=1).bounds["e-cmi"]
    assert found.terms["rounding"] == pytest.approx(0.04)
    assert found.value == pytest.approx(0.04 + np.abs(2 * masks.mean(0) - 1).mean(), rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(("runs", "n", "leak"), [(2, 300, 0.2), (12, 60, 0.0), (30, 40, 0.3)])
def test_intervals_cover_the_bounds_that_endless_runs_would_give(runs, n, leak):
    member, ghost = np.array([0.7, 0.3]), np.array([0.7 - leak, 0.3 + leak])
    law = np.stack([np.outer(member, ghost), np.outer(ghost, member)], axis=-1) / 2
    by_difference = np.array([law[1, 0], law[0, 0] + law[1, 1], law[0, 1]])
    e_cmi, ld_cmi = (
        max(0, rel_entr(each, each.sum(-1, keepdims=True) / 2).sum())
        for each in (law, by_difference)
    )
    truths = {
        "e-cmi": np.sqrt(2 * e_cmi),
        "loss-difference": np.sqrt(2 * ld_cmi),
        "pooled": np.sqrt(2 * (1 - by_difference[1].sum()) * ld_cmi),
    }
    rng, misses = np.random.default_rng(0), dict.fromkeys(truths, 0)
    for _ in range(200):
        masks = coins(rng, runs, n)
        bounds = audit(rng.random((runs, n, 2)) < 0.3 + hide_members(leak, masks), masks).bounds
        for name, truth in truths.items():
            low, high = bounds[name].interval or (0, 1)
            misses[name] += not low - 1e-7 <= truth <= high
    assert binomtest(max(misses.values()), 200, 0.05, "greater").pvalue > 0.01, misses


@pytest.mark.parametrize("runs", [2, 10, 25])
def test_intervals_cover_an_algorithm_that_memorizes_in_only_some_runs(runs):
    masks, counts = coins(np.random.default_rng(0), runs, 200), np.arange(runs + 1)
    # A run that memorizes errs on every ghost, and any other run on nothing.
    tables = [hide_members((np.arange(runs) < count)[:, None, None], masks) for count in counts]
    answers = [audit(losses, masks).bounds for losses in tables]
    for chance in [0.01, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9, 0.97]:
        root = np.sqrt(2 * chance * np.log(2))
        truths = {"pooled": root * np.sqrt(chance), "e-cmi": root, "interpolating": chance}
        truths["binary-kl"] = min(1, 2 * (1 - 2**-chance))
        for name, truth in truths.items() if runs >= 10 else [("pooled", truths["pooled"])]:
            low, high = np.transpose([each[name].interval for each in answers])
            missed = (truth < low) | (truth > high)
            assert binom.pmf(counts, runs, chance) @ missed <= 0.05, (name, chance)


def test_too_few_runs_cannot_tell_what_is_memorized_and_say_how_many_can():
    def planned_and_audited(runs):
        plan = running.run("supersample-plan", size=200, runs=runs)
        masks = np.asarray(plan.masks)
        return plan, audit(hide_members(1, masks), masks)

    for runs in [1, 10, 17]:
        plan, result = planned_and_audited(runs)
        assert (result.memorized, result.runs_needed, plan.runs_needed) == (None, 18, 18)
        assert all(each.significant is None for each in result.most_memorized)
        for summary in plan.summary, result.summary:
            assert "cannot tell" in summary
            assert "18 runs" in summary
    plan, result = planned_and_audited(18)
    assert result.memorized == 200
    assert "cannot tell" not in plan.summary + result.summary


def test_the_f_cmi_layout_gives_the_same_answer():
    losses, masks, predictions = leaky_table(np.random.default_rng(3), 15, 40)
    flat = audit(losses.reshape(15, 80), masks, predictions=predictions.reshape(15, 80))
    assert flat.bounds == audit(losses, masks, predictions=predictions).bounds


def test_several_supersamples_are_measured_apart_and_then_averaged():
    rng = np.random.default_rng(4)
    tables = [leaky_table(rng, 12, 30) for _ in range(3)]
    apart = [audit(losses, masks, predictions=guessed) for losses, masks, guessed in tables]
    losses, masks, predictions = map(np.stack, zip(*tables, strict=True))
    together = audit(losses, masks, predictions=predictions)
    for name, value in values(together).items():
        assert value == pytest.approx(np.mean([values(each)[name] for each in apart]))
    gaps = [each.gap.mean for each in apart]
    assert together.gap.standard_error == pytest.approx(np.std(gaps, ddof=1) / np.sqrt(3))
    rows = together.per_row.plain().to_pandas()
    assert (
        rows.memorization[rows.supersample == 1].tolist()
        == np.ravel(apart[1].memorization).tolist()
    )
    assert "this supersample" in apart[0].bounds["pooled"].quantity
    assert together.bounds["pooled"].quantity == "expected generalization gap"


@pytest.mark.parametrize("runs", [1, 20])
def test_shards_add_up_to_the_whole(runs):
    rng = np.random.default_rng(5)
    masks = coins(rng, 2, runs, 1900)
    fields = {"losses": rng.random((2, runs, 1900, 2)) / 2 + hide_members(0.2, masks)}
    request = operation.request.parse(fields | {"masks": masks})
    split = dataclasses.replace(operation.run, plan=lambda _: [range(7), range(7, 1900)])
    whole, parts = operation.run(request, no_progress), split(request, no_progress)
    assert values(parts) == pytest.approx(values(whole))
    assert parts.bounds["pooled"].interval == pytest.approx(whole.bounds["pooled"].interval)
    assert parts.most_memorized == whole.most_memorized


def test_the_memorized_examples_are_found_and_named_by_row():
    rng, plan = np.random.default_rng(6), running.run("supersample-plan", size=600, runs=40)
    pairs, masks = np.asarray(plan.pairs), np.asarray(plan.masks)
    losses = np.where(
        np.isin(pairs, [5, 77, 431]), hide_members(1, masks), rng.random((40, 300, 2)) < 0.2
    )
    result = audit(losses, masks, pairs=pairs, top=5)
    first = result.most_memorized[:3]
    assert {each.row for each in first} == {5, 77, 431}
    assert [each.significant for each in result.most_memorized] == [True] * 3 + [False] * 2
    assert result.memorized == 3
    for each in first:
        assert (each.memorization, each.train_loss, each.held_out_loss) == (1, 0, 1)
        assert pairs[each.pair, each.column] == each.row
        assert np.asarray(result.memorization)[each.pair, each.column] == 1
    rows = result.per_row.plain().to_pandas()
    assert sorted(rows.row) == list(range(600))
    assert rows[rows.significant].set_index("row").memorization.to_dict() == {5: 1, 77: 1, 431: 1}


def test_each_example_of_a_table_is_named_by_its_column():
    masks, names = coins(np.random.default_rng(7), 40, 50), [f"case {n}" for n in range(100)]
    losses = hide_members(1, masks).reshape(40, 100) * (np.arange(100) == 13)
    rows = audit(pd.DataFrame(losses, columns=names), masks).per_row.plain().to_pandas()
    assert rows.record.tolist() == names
    assert rows.record[rows.significant].tolist() == ["case 13"]


def test_a_model_that_ignores_its_data_memorizes_nothing():
    rng = np.random.default_rng(7)
    result = audit(np.tile(rng.random((100, 2)), (30, 1, 1)), coins(rng, 30, 100))
    assert (result.memorized, result.most_memorized) == (0, [])


def test_masks_that_are_not_coins_cannot_tell_what_is_memorized():
    """A rare loss in an example's only held-out run would pass for memorization."""
    rng = np.random.default_rng(0)
    result = audit(rng.random((40, 1000, 2)) < 0.05, rng.random((40, 1000)) < 0.1)
    assert result.memorized is None
    assert "cannot tell" in result.summary


def test_the_count_of_memorized_examples_says_how_much_it_can_see():
    """A memorizer that guesses at ghosts scores ½, which 18 runs can hardly ever show."""
    masks = np.asarray(running.run("supersample-plan", size=200, runs=18).masks)
    guesses = np.random.default_rng(0).integers(2, size=(18, 100, 2))
    result = audit(hide_members(guesses, masks), masks)
    assert result.memorized < 5
    assert "by about 0.99" in result.summary
