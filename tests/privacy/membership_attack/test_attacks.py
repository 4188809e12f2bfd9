import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import binom, binomtest, norm, spearmanr
from sklearn.metrics import roc_auc_score

import genbound
from genbound.operations.operation import no_progress
from genbound.privacy.membership_attack.attacks import Population
from genbound.privacy.membership_attack.references import References, Scale
from tests.refusals import refused


def attack(signals, members, signal="logit", **fields):
    return genbound.run(
        "membership-attack", signals=signals, members=members, signal=signal, **fields
    )


def draw_members(rng, models, records, design="fair"):
    if design == "fair":
        return rng.random((models, records)) < 0.5
    if design == "complementary":
        half = rng.random((models // 2, records)) < 0.5
        return np.r_[half, ~half]
    alternating = (np.arange(models)[:, None] + rng.integers(2, size=records)) % 2 == 0
    return rng.permuted(alternating, axis=0)


def leaky(seed, models, records=2000, design="fair", gap=1.0):
    """Logits with unit noise, of records that differ widely in difficulty."""
    rng = np.random.default_rng(seed)
    members = draw_members(rng, models, records, design)
    return rng.normal(0, 3, records) + gap * members + rng.standard_normal(members.shape), members


def side_means(values, members):
    return [np.mean(values[1:], axis=0, where=side) for side in (~members[1:], members[1:])]


def with_equal_sides(seed, models, records):
    """The target's coins are fair, and each record is in exactly half of the references."""
    rng = np.random.default_rng(seed)
    return rng, np.r_[draw_members(rng, 1, records), draw_members(rng, models, records, "half")]


@pytest.mark.parametrize("offline", [False, True])
def test_rmia_is_its_authors_pairwise_test(offline):
    rng, members = with_equal_sides(0, 4, 400)
    members[1:] &= not offline
    chances = expit(rng.normal(2, 2, 400) + members + rng.standard_normal(members.shape))
    if offline:
        marginal = (1.3 * chances[1:].mean(axis=0) + 0.7) / 2
    else:
        marginal = np.mean(side_means(chances, members), axis=0)
    ratios = chances[0] / marginal
    beaten = (ratios[:, None] / ratios > 1).mean(axis=1)
    result = attack(chances, members, "probability")
    assert result.attacks["rmia"].auc == pytest.approx(roc_auc_score(members[0], beaten))
    assert result.attacks["loss"].auc == pytest.approx(roc_auc_score(members[0], chances[0]))
    assert result.recommended == ("rmia" if offline else "combined")


def test_with_many_references_lira_is_its_authors_likelihood_ratio():
    rng, members = with_equal_sides(1, 400, 500)
    spreads, gaps = rng.lognormal(0, 0.5, 500), rng.exponential(1.5, 500)
    logits = rng.normal(0, 3, 500) + gaps * members + spreads * rng.standard_normal(members.shape)
    outside, inside = (
        norm(mean, np.std(logits[1:], axis=0, where=side))
        for mean, side in zip(side_means(logits, members), (~members[1:], members[1:]), strict=True)
    )
    result = attack(logits, members)
    plain = inside.logpdf(logits[0]) - outside.logpdf(logits[0])
    sides, order = members[1:].astype(np.uint8), logits[0].argsort()
    scale = Scale("logit", np.r_[logits[0], logits[:, order[::3]].ravel()])
    seen = References(logits, np.arange(1, 401), sides, scale, order).moments(no_progress)
    ours = Population.fit(seen).lira_online(logits[0], seen)
    assert spearmanr(ours, plain).statistic > 0.99
    assert result.attacks["lira-online"].auc == pytest.approx(roc_auc_score(members[0], ours))
    offline = roc_auc_score(members[0], outside.cdf(logits[0]))
    assert result.attacks["lira-offline"].auc == pytest.approx(offline, abs=0.005)
    truth = norm.cdf(gaps / spreads - norm.isf(0.01))
    assert np.abs(result.risk - truth).mean() < 0.03


@pytest.mark.parametrize("design", ["fair", "half"])
@pytest.mark.parametrize(("models", "recommended"), [(4, 0.66), (17, 0.73), (64, 0.74)])
def test_the_recommended_attack_nears_the_best_possible(models, recommended, design):
    logits, members = leaky(2, models, 6000, design)
    result = attack(logits, members, target=2)
    assert result.auc == pytest.approx(roc_auc_score(members[2], result.scores))
    # An attack that knew every record's law would reach Φ(1/√2).
    assert recommended < result.auc < norm.cdf(0.5**0.5) + 0.015
    assert result.auc > max(each.auc for each in result.attacks.values()) - 0.015
    assert (result.leaks, result.references, len(result.attacks)) == (True, models - 1, 6)
    assert result.epsilon.value > 0.3
    assert result.epsilon.status == ("certified" if design == "fair" else "estimated")
    assert set(result.plots()) == {"roc", "log-roc", "risk"}


@pytest.mark.parametrize(
    ("design", "models"),
    [("fair", 3), ("half", 2), ("half", 3), ("half", 4), ("half", 9), ("complementary", 6)],
)
def test_the_masks_alone_give_nothing_away(design, models):
    """Models and records differ, but no signal depends on who is a member."""
    rng, records = np.random.default_rng(3), 30_000
    noise = rng.normal(0, 3, records) + rng.exponential(size=(models, records))
    result = attack(noise + np.arange(models)[:, None], draw_members(rng, models, records, design))
    assert not result.leaks
    assert all(abs(each.auc - 0.5) < 0.012 for each in result.attacks.values())


@pytest.mark.slow
@pytest.mark.parametrize("design", ["fair", "half"])
def test_pure_noise_leaks_no_more_often_than_delta(design):
    settings = {"delta": 0.2, "false_positive_rates": []}
    results = [attack(*leaky(seed, 4, 300, design, gap=0), **settings) for seed in range(150)]
    assert binomtest(sum(each.leaks for each in results), 150, 0.2, "less").pvalue < 0.05
    assert all(each.leaks or each.epsilon.value == 0 for each in results)


def masks_that_agree(agreement, pairs):
    """The target's, and those of two references that split each pair between them."""
    reference = np.arange(pairs) % 2
    return np.array([reference ^ (np.arange(pairs) >= agreement), reference, 1 - reference])


@pytest.mark.parametrize("models", [2, 3])
def test_the_p_value_of_a_supersample_is_valid_over_all_masks(models):
    """Each model has one signal for all records, so only the agreement of the masks matters."""
    signals = np.array([0.7, 0.6, 0.9])[:models, None, None] * np.ones((100, 2))
    agreements, settings = np.arange(58, 90), {"false_positive_rates": [], "delta": 1e-3}
    p_values = np.array(
        [
            attack(signals, masks_that_agree(each, 100)[:models], "probability", **settings).p_value
            for each in agreements
        ]
    )
    chances = binom.pmf(agreements, 100, 0.5)
    assert all(2 * chances[p_values <= level].sum() <= level for level in (1e-3, 1e-6, 1e-9))


def test_references_whose_ties_to_the_target_cancel_give_nothing_away():
    members = masks_that_agree(1600, 2000)
    noise = np.random.default_rng(0).normal([[1], [0], [2]], 0.1, members.shape)
    result = attack(noise, members)
    assert (result.leaks, result.epsilon.value) == (False, 0)


def test_a_forest_that_is_often_certain_is_attacked_as_well_as_by_rmia():
    """Its probability is the share of 15 votes, which Gaussian laws of the logit fit badly."""
    rng, records = np.random.default_rng(0), 20_000
    members = draw_members(rng, 3, records)
    doubt = rng.beta(0.15, 1.5, records) * np.where(members, 0.5, 1)
    result = attack(1 - rng.binomial(15, doubt) / 15, members, "probability")
    rmia = result.attacks["rmia"]
    assert result.auc > rmia.auc - 0.005
    assert result.operating_points[1].true_positive_rate > rmia.operating_points[1].interval[0]


@pytest.mark.parametrize("stored", [lambda p: p.round(3), np.float16])
def test_the_references_show_that_lira_suits_rounded_signals_too(stored):
    logits, members = leaky(17, 9, 6000)
    result = attack(stored(expit(logits + 2)), members, "probability")
    assert result.auc > result.attacks["lira-online"].auc - 0.002
    assert result.auc > result.attacks["rmia"].auc + 0.03


@pytest.mark.parametrize("stored", [lambda p: p.round(3), np.float16])
def test_rounding_does_not_switch_lira_off_with_two_references(stored):
    logits, members = leaky(17, 3, 6000)
    result = attack(stored(expit(logits + 2)), members, "probability")
    assert result.auc > (result.attacks["lira-online"].auc + result.attacks["rmia"].auc) / 2
    assert result.summary.startswith("The model leaks")


def test_rmia_learns_how_far_a_missing_side_lies_from_the_other():
    """Training adds a tenth to each chance, where the offline slope would add up to 0.7."""
    rng, records = np.random.default_rng(0), 5000
    members = draw_members(rng, 3, records)
    chances = rng.uniform(0.3, 0.8, records) + 0.1 * members + rng.uniform(0, 0.02, members.shape)
    assert attack(chances, members, "probability").attacks["rmia"].auc > 0.999


@pytest.mark.parametrize("paired", [False, True])
def test_balanced_masks_certify_only_the_epsilon_of_the_loss_attack(paired):
    logits, members = leaky(16, 8, design="half", gap=4)
    if paired:
        # What stands in for an infinite logit ranks the pairs, so no reference may set it.
        members = members[:, :1000]
        logits = logits.reshape(8, -1, 2) * 0.2 + 3 * (members[..., None] == np.arange(2))
        logits[0, :300, 0], logits[0, :300, 1], logits[1, 0, 0] = np.inf, logits[0].max(), 50
    result = attack(logits, members)
    (certified,) = result.epsilon.alternatives
    alone = attack(logits[:1], members[:1]).epsilon
    assert (result.epsilon.status, alone.status) == ("estimated", "certified")
    assert 0 < certified.value == alone.value
    assert paired or certified.value < result.epsilon.value


def test_an_array_with_more_rows_than_columns_is_asked_about(tmp_path):
    logits, members = leaky(15, 8, 500)
    # Where all records are equally hard, nothing in the numbers shows which axis is which.
    for signals in (logits, logits - logits.mean(axis=0)):
        with refused("ambiguous", "many_models", "500"):
            attack(signals.T, members.T)
    many = leaky(15, 200, 40, gap=4)
    with refused("ambiguous", "many_models"):
        attack(*many)
    assert attack(*many, many_models=True).leaks

    def saved(arrays, transpose):
        for name, array in zip("ab", arrays, strict=True):
            np.save(tmp_path / name, array)
        return [{"dataset": tmp_path / f"{name}.npy", "transpose": transpose} for name in "ab"]

    assert attack(*saved([logits.T, members.T], True)).auc == attack(logits, members).auc
    assert attack(*saved(many, False)).leaks


@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize("coarse", [False, True])
def test_the_order_of_models_and_records_changes_no_figure(balanced, coarse):
    generator, records = np.random.default_rng(3), 31_000
    members = generator.random((8, records)) < 0.5
    if balanced:
        members = generator.permuted(np.arange(8)[:, None].repeat(records, 1) < 4, axis=0)
    signals = generator.normal(size=records) + members + generator.normal(size=members.shape)
    signals = signals > 1 if coarse else signals
    models, order = generator.permutation(8), generator.permutation(records)
    given = attack(signals, members)
    moved = attack(
        signals[models][:, order], members[models][:, order], target=int(models.argmin())
    )
    assert (moved.attacks, moved.epsilon) == (given.attacks, given.epsilon)
    assert sorted(moved.scores) == sorted(given.scores)
    # Records that are alike in every model may swap their draws.
    assert coarse or (moved.risk == given.risk[order]).all()


def test_with_independent_masks_the_scores_do_not_read_the_targets_members():
    logits, members = leaky(14, 5)
    result = attack(logits, members)
    members[0, ::3] ^= True
    assert result.epsilon.status == "certified"
    assert (attack(logits, members).scores == result.scores).all()


def test_the_three_kinds_of_signal_agree():
    logits, members = leaky(4, 8)
    expected = attack(logits, members).scores
    for signal, values in [("probability", expit(logits)), ("loss", np.logaddexp(0, -logits))]:
        assert attack(values, members, signal).scores == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("signal", ["loss", "probability", "logit"])
def test_a_model_that_is_certain_is_attacked_too(signal):
    members = draw_members(np.random.default_rng(5), 6, 200)
    right, wrong = {"loss": (0, np.inf), "probability": (1, 0), "logit": (np.inf, -np.inf)}[signal]
    result = attack(np.where(members, right, wrong), members, signal)
    assert (result.auc, result.leaks) == (1, True)
    assert result.risk.min() > 0.99
    assert not attack(np.full(members.shape, right), members, signal).leaks


@pytest.mark.parametrize("paired", [False, True])
def test_the_few_exposed_records_have_the_highest_risk(paired):
    plan, exposed = genbound.run("supersample-plan", size=2000, runs=16), [3, 500, 1234, 1999]
    members = np.array([np.isin(np.arange(2000), rows) for rows in plan.train_rows])
    logits = leaky(6, 16, gap=0)[0] + 7 * members * np.isin(np.arange(2000), exposed)
    if paired:
        result = attack(logits[:, plan.pairs], plan.masks, pairs=plan.pairs, top=4)
        flat = attack(logits[:, plan.pairs.ravel()], plan.masks)
        assert (flat.scores == result.scores).all()
    else:
        result = attack(logits, members, top=4)
    assert sorted(each.row if paired else each.record for each in result.most_exposed) == exposed
    assert min(each.risk for each in result.most_exposed) > 0.8
    assert np.median(result.risk) < 0.02


def test_several_supersamples_of_zero_one_losses_serve_as_they_are():
    masks = genbound.run("supersample-plan", size=400, runs=6, supersamples=2).masks
    result = attack(masks[..., None] != np.arange(2), masks, "loss")
    assert (result.auc, result.references, result.risk.shape) == (1, 5, (400,))
    assert result.epsilon.terms["canaries"] == 200


def test_one_base_model_calibrates_a_fine_tuned_one():
    rng = np.random.default_rng(7)
    base, member = rng.uniform(50, 2000, 1000), rng.random(1000) < 0.5
    tuned = base - 3 * member + rng.normal(-10, 1, 1000)
    members = [np.zeros(1000), member]
    for fields in {}, {"base": 0}:
        result = attack([base, tuned], members, "loss", target=1, **fields)
        assert (result.recommended, result.leaks) == ("calibrated", True)
        assert result.scores == pytest.approx(base - tuned)
        assert result.attacks["loss"].auc < 0.55


def test_offline_references_calibrate_small_likelihoods():
    logits, members = leaky(13, 5, gap=0)
    members[1:] = False
    result = attack(40 - logits - 3 * members, members, "loss")
    assert result.recommended == "rmia"
    assert result.auc > 0.93 > 0.8 > result.attacks["loss"].auc


def test_a_leak_is_found_although_the_references_have_none():
    logits, members = leaky(8, 9, gap=0)
    logits[1:] -= members[1:]
    logits[0] += 0.5 * members[0]
    result = attack(logits, members)
    assert result.leaks
    assert "`combined`" not in result.summary


def test_a_copy_of_the_target_is_no_reference():
    logits, members = leaky(9, 1)
    result = attack(np.tile(logits, (2, 1)), np.tile(members, (2, 1)))
    assert (result.references, list(result.attacks), result.risk) == (0, ["loss"], None)
    assert "not used" in result.summary
    assert "only the loss attack" in result.summary


def test_the_attack_stays_under_the_ceiling_of_a_true_cmi():
    # A coin that moves a member and its ghost by one deviation each reveals less than ¼ nats.
    logits, members = leaky(10, 16)
    result = attack(logits, members, cmi=0.25 * members[0].sum())
    for point, most in zip(result.operating_points, result.ceiling, strict=True):
        assert point.true_positive_rate < most.value < 1
    assert "no attack finds more than" in result.summary
    assert "any attack" in result.plots()["log-roc"].series[6].label
    assert result.warnings == []
    assert "beats the ceiling" in attack(logits, members, cmi=0.01).summary


def test_losses_given_as_logits_are_flagged():
    logits, members = leaky(11, 4, gap=2)
    assert "fits its members worse" in attack(np.logaddexp(0, -logits), members).summary


LOGITS, MEMBERS = leaky(12, 3, 20)


@pytest.mark.parametrize(
    ("changes", "field", "code"),
    [
        ({"signals": LOGITS.T}, "signals", "wrong_shape"),
        ({"signals": LOGITS[0], "members": MEMBERS[0]}, "signals", "wrong_shape"),
        ({"signals": np.ones((3, 20, 10))}, "signals", "wrong_shape"),
        ({"signals": LOGITS * np.nan}, "signals", "missing_values"),
        ({"signal": "probability"}, "signals", "out_of_range"),
        ({"signal": "loss"}, "signals", "out_of_range"),
        ({"members": 2 * MEMBERS - 1}, "members", "out_of_range"),
        ({"members": 0 * MEMBERS}, "target", "too_few"),
        ({"target": 3}, "target", "out_of_range"),
        ({"base": 0}, "base", "conflict"),
        ({"base": 1}, "base", "premise"),
        ({"n": 5}, "n", "required"),
        ({"n": 2, "cmi": 1}, "n", "out_of_range"),
        ({"pairs": np.arange(20).reshape(10, 2)}, "pairs", "conflict"),
    ],
)
def test_a_faulty_request_is_refused_with_its_cause(changes, field, code):
    with refused(code, field):
        attack(**{"signals": LOGITS, "members": MEMBERS} | changes)


@pytest.mark.slow
@given(
    st.integers(1, 6),
    st.integers(2, 12),
    st.sampled_from([0, 1e-300, 1, 1e300]),
    st.integers(0, 999),
)
def test_tiny_and_extreme_tables_give_finite_answers(models, records, scale, seed):
    logits, members = leaky(seed, models, records)
    members[0, :2] = True, False
    result = attack(logits * scale, members, false_positive_rates=[0.1], many_models=True)
    assert np.isfinite(result.scores).all()
    assert result.risk is None or ((result.risk >= 0) & (result.risk <= 1)).all()
