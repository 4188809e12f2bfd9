import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm

import genbound
from tests import running
from tests.refusals import refused

RNG = np.random.default_rng(0)
PAIRS = RNG.permuted(np.tile(np.arange(20), (5, 3, 1)), axis=-1).reshape(5, 60)
NORMS = RNG.uniform(0, 2, PAIRS.shape)
LOG = {"n": 20, "pairs": PAIRS, "gradient_differences": NORMS}
SCHEDULE = {"step_size": 0.1, "noise": 0.05, "batch_size": 10}


def audit(**changes):
    return running.run("sgld-audit", **LOG | SCHEDULE | changes)


def revealed(separations):
    """f(a, ½) by Gauss–Hermite quadrature."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(120)
    a = np.asarray(separations)[..., None]
    return np.log(2) - np.logaddexp(0, -a * a / 2 - a * nodes) @ weights / weights.sum()


def test_the_runs_are_averaged_before_the_root():
    norms, steps = NORMS * np.linspace(0.1, 1, 5)[:, None], np.linspace(0.3, 0.1, 60)
    nats = revealed(steps * norms / 0.5)
    by_run, result = nats.sum(axis=1) / 20, audit(gradient_differences=norms, step_size=steps)
    assert result.bound.value == pytest.approx(np.sqrt(2 * by_run.mean()))
    assert result.bound.value > 1.05 * np.sqrt(2 * by_run).mean()
    assert result.bound.status == "estimated"
    assert result.bound.interval[0] < result.bound.value < result.bound.interval[1]
    assert result.curve.y[-1] == pytest.approx(result.bound.value)
    assert result.curve.y[19] == pytest.approx(np.sqrt(2 * nats[:, :30].sum() / 100))
    by_pair = np.bincount(PAIRS.ravel(), nats.ravel()) / 5
    assert result.most_exposed[0].pair == by_pair.argmax()
    assert result.most_exposed[0].information == pytest.approx(by_pair.max())


def test_only_the_mean_is_capped_at_one_bit():
    norms = np.zeros_like(NORMS)
    norms[0] = 1e4
    assert audit(gradient_differences=norms).bound.value == pytest.approx(np.sqrt(1.2 * np.log(2)))
    assert audit(noise=1e-9).bound.value == pytest.approx(np.sqrt(2 * np.log(2)))


def test_a_list_of_visits_in_any_order_gives_the_same_bound():
    order, runs = np.random.default_rng(1).permutation(300), np.repeat([1, 2, 3, 7, 9], 60)
    flat = audit(pairs=PAIRS.flat[order], gradient_differences=NORMS.flat[order], run=runs[order])
    assert flat.runs == 5
    assert flat.bound.interval == pytest.approx(audit().bound.interval)


def test_a_noise_multiplier_is_converted():
    direct = audit(step_size=0.3, batch_size=64, noise=0.3 * 8 * 1.5 / 64, gradient_bound=1.5)
    private = running.run("sgld-audit", **LOG, noise_multiplier=8, gradient_bound=1.5)
    assert private.bound.value == pytest.approx(direct.bound.value)
    assert private.bound.value < private.bound.alternatives[0].value


def test_one_run_gives_only_the_worst_case():
    one, steps = {"pairs": PAIRS[0], "gradient_differences": NORMS[0] / 2}, [0.1, 0.05, 0.02]
    found = audit(**one, gradient_bound=1.5, step_size=np.repeat(steps, 20), loss_bound=2).bound
    worst = SCHEDULE | {"step_size": steps, "gradient_bound": 1.5, "loss_bound": 2}
    assert found.value == pytest.approx(genbound.bound("sgld", epochs=3, **worst).value)
    assert found.status == "certified"
    unclipped = audit(**one)
    assert unclipped.bound.status == "not_applicable"
    assert "give `gradient_bound`" in unclipped.summary


def test_the_worst_case_follows_the_pair_that_is_visited_most():
    found = audit(pairs=[0, 1, 1, 2, 1], gradient_differences=np.ones(5), gradient_bound=1).bound
    assert found.value == pytest.approx(np.sqrt(2 * 3 * revealed(0.4)))


def test_gaussian_composition_follows_the_pair_whose_runs_differ_most():
    # Pair 0 reveals more nats in its four visits, but pair 1's one visit moves the model further.
    log = {"pairs": [0, 0, 0, 0, 1], "gradient_differences": np.ones(5), "gradient_bound": 1}
    found = audit(**log, step_size=[0.5, 0.5, 0.5, 0.5, 1.1], noise=1, batch_size=1).bound
    assert found.value == pytest.approx(np.sqrt(2 * 4 * revealed(1.0)))
    total_variation = norm.cdf(1.1) - norm.cdf(1.1, loc=2.2)
    assert found.alternatives[0].value == pytest.approx(total_variation)


@pytest.mark.parametrize(
    "changes", [{"optimizer": "adam"}, {"optimizer": "momentum"}, {"momentum": 0.9}, {"noise": 0}]
)
def test_other_optimizers_are_not_applicable(changes):
    result = audit(**changes, gradient_bound=1)
    assert (result.bound.status, result.bound.value) == ("not_applicable", None)
    assert "supersample-audit" in result.summary


def test_the_bound_lies_above_the_gap_of_a_real_training_loop():
    rng, runs, n, batch = np.random.default_rng(0), 40, 20, 5
    x = rng.standard_normal((runs, n, 2, 50)) / np.sqrt(50)
    masks, weights, norms = rng.integers(2, size=(runs, n)), np.zeros((runs, 50)), []
    order = np.tile(np.arange(n), 2)
    for chosen in order.reshape(-1, batch):
        rows = x[:, chosen]
        gradients = -expit(-np.einsum("rbjd,rd->rbj", rows, weights))[..., None] * rows
        norms.append(np.linalg.norm(gradients[:, :, 0] - gradients[:, :, 1], axis=-1))
        used = np.take_along_axis(gradients, masks[:, chosen, None, None], 2).mean(axis=(1, 2))
        weights += 0.1 * rng.standard_normal(weights.shape) - 0.5 * used
    losses = np.einsum("rnjd,rd->rnj", x, weights) <= 0
    gap = np.mean(np.diff(losses.astype(int))[..., 0] * (1 - 2 * masks))
    log = {"pairs": np.tile(order, (runs, 1)), "gradient_differences": np.hstack(norms)}
    found = audit(**log, step_size=0.5, noise=0.1, batch_size=batch, losses=losses).bound
    assert 0.05 < gap < found.value < found.published < 1
    spread = np.mean(losses[..., 0] != losses[..., 1])
    assert found.value == pytest.approx(found.published * np.sqrt(spread))


def test_an_overstated_n_does_not_dilute_the_bound():
    result = audit(n=80)
    assert result.bound.value == audit().bound.value
    assert result.bound.alternatives[0].value == pytest.approx(result.bound.value / 2)
    assert "only 20 of the 80 pairs" in result.summary


def test_norms_that_were_divided_by_the_batch_size_are_flagged():
    assert "multiply" in audit(gradient_differences=NORMS / 32, gradient_bound=1).summary
    assert audit(gradient_bound=1).warnings == []


def test_a_log_cut_short_is_flagged():
    runs = np.repeat(np.arange(5), 60)[:265]
    result = audit(pairs=PAIRS.flat[:265], gradient_differences=NORMS.flat[:265], run=runs)
    assert "cut short" in result.summary


@pytest.mark.parametrize(
    ("changes", "field", "code"),
    [
        ({"pairs": PAIRS.T, "gradient_differences": NORMS.T}, "pairs", "wrong_shape"),
        ({"gradient_differences": NORMS.T}, "gradient_differences", "wrong_shape"),
        ({"gradient_differences": -NORMS}, "gradient_differences", "out_of_range"),
        ({"pairs": 2 * PAIRS}, "pairs", "out_of_range"),
        ({"gradient_bound": 0.5}, "gradient_differences", "out_of_range"),
        ({"step_size": np.ones(6)}, "step_size", "wrong_shape"),
        ({"noise": None}, "noise", "conflict"),
        ({"batch_size": 0}, "batch_size", "out_of_range"),
        ({"noise_multiplier": 1}, "gradient_bound", "required"),
        ({"noise_multiplier": 1, "gradient_bound": 1}, "step_size", "conflict"),
        ({"run": np.zeros(60)}, "run", "wrong_shape"),
        ({"losses": np.zeros((4, 20, 2))}, "losses", "wrong_shape"),
        ({"losses": np.full((5, 20, 2), 2.3)}, "loss_bound", "required"),
    ],
)
def test_a_faulty_log_is_refused_with_its_cause(changes, field, code):
    with refused(code, field):
        audit(**changes)


def test_losses_other_than_0_and_1_need_their_bound():
    with refused("required", "loss_bound"):
        audit(losses=np.full((5, 20, 2), 0.01))
