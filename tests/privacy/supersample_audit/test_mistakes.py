"""Mistakes that callers make: none may give a small bound in silence."""

import numpy as np
import pytest

from tests import running
from tests.bounds.premises.tables import audit, coins, hide_members, values
from tests.refusals import refused

RNG = np.random.default_rng(0)
MASKS = coins(RNG, 20, 300)
LOSSES = hide_members(coins(RNG, 20, 300, 2), MASKS)
PAIRS = RNG.permutation(600).reshape(300, 2)


@pytest.mark.parametrize(
    ("changes", "field", "code"),
    [
        ({"losses": LOSSES.swapaxes(0, 1)}, "losses", "wrong_shape"),
        ({"losses": LOSSES.swapaxes(1, 2)}, "losses", "wrong_shape"),
        ({"masks": MASKS.T}, "losses", "wrong_shape"),
        ({"losses": LOSSES.reshape(20, 600).T}, "losses", "wrong_shape"),
        ({"losses": LOSSES.reshape(20, 600), "masks": MASKS.T}, "losses", "wrong_shape"),
        (
            {"losses": LOSSES.swapaxes(0, 1), "masks": MASKS.T, "pairs": PAIRS},
            "pairs",
            "wrong_shape",
        ),
        ({"losses": LOSSES[..., 0]}, "losses", "wrong_shape"),
        ({"masks": MASKS[0]}, "masks", "wrong_shape"),
        ({"masks": 2 * MASKS - 1}, "masks", "out_of_range"),
        ({"masks": MASKS + 1}, "masks", "out_of_range"),
        ({"masks": MASKS / 2}, "masks", "out_of_range"),
        ({"losses": LOSSES * 4.6, "loss_bound": 1}, "losses", "out_of_range"),
        ({"losses": LOSSES - 0.5}, "losses", "out_of_range"),
        ({"losses": LOSSES * np.nan}, "losses", "missing_values"),
        ({"predictions": np.ones((20, 300, 2, 10))}, "predictions", "wrong_shape"),
        ({"pairs": PAIRS - 1}, "pairs", "out_of_range"),
        ({"losses": LOSSES.swapaxes(1, 2).reshape(20, 600)}, "losses", "mismatch"),
        ({"losses": LOSSES[sorted(range(20), key=str)]}, "losses", "mismatch"),
        (
            {"losses": LOSSES.reshape(20, 600)[:, PAIRS.ravel().argsort()], "pairs": PAIRS},
            "losses",
            "mismatch",
        ),
        ({"losses": LOSSES[:, :20].swapaxes(0, 1), "masks": MASKS[:, :20]}, "losses", "mismatch"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(changes, field, code):
    with refused(code, field):
        running.run("supersample-audit", **{"losses": LOSSES, "masks": MASKS} | changes)


@pytest.mark.parametrize(("losses", "masks"), [(LOSSES, 1 - MASKS), (1 - LOSSES, MASKS)])
def test_reversed_masks_and_accuracies_are_flagged_and_still_bounded(losses, masks):
    result = audit(losses, masks)
    assert "names the held-out column, or `losses` holds accuracies" in result.summary
    assert min(values(result).values()) >= -result.gap.mean > 0.45


def test_swapping_both_arrays_is_flagged_and_pools_no_predictions():
    predictions = LOSSES ^ coins(np.random.default_rng(1), 300, 2)
    result = audit(LOSSES.swapaxes(0, 1), MASKS.T, predictions=predictions.swapaxes(0, 1))
    assert "300 runs of 20 pairs" in result.warnings[0]
    assert min(values(result).values()) >= result.gap.mean > 0.45


def test_losses_sorted_into_member_and_ghost_are_flagged():
    ordered = np.take_along_axis(LOSSES, np.stack([MASKS, 1 - MASKS], axis=-1), -1)
    assert "sorted into member and ghost" in audit(ordered, MASKS).summary


def test_a_flat_table_that_shows_no_gap_is_flagged_unless_its_order_was_checked():
    shuffled = LOSSES.reshape(20, 600)[:, PAIRS.ravel().argsort()]
    assert "order of the data's rows" in audit(shuffled, MASKS).summary
    assert audit(LOSSES.reshape(20, 600), MASKS, pairs=PAIRS).warnings == []


def test_probabilities_as_predictions_give_no_f_cmi():
    found = audit(LOSSES, MASKS, predictions=np.random.default_rng(1).random((20, 300, 2))).bounds[
        "f-cmi"
    ]
    assert found.value is None
    assert "probabilities" in found.summary


def test_predictions_that_do_not_explain_the_losses_cannot_lower_f_cmi():
    found = values(audit(LOSSES, MASKS, predictions=np.zeros_like(LOSSES)))
    assert found["f-cmi"] == pytest.approx(found["e-cmi"])


def test_one_mask_for_every_run_leaves_only_the_pooled_bound():
    masks = np.tile(MASKS[0], (20, 1))
    result = audit(hide_members(1, masks), masks)
    assert list(values(result)) == ["pooled"]
    assert "repeat one another's masks" in result.summary
    assert result.memorized is None


def test_masks_that_are_not_coins_give_no_bound():
    result = audit(LOSSES, np.zeros_like(MASKS))
    assert (values(result), result.best) == ({}, None)


def test_a_loss_bound_read_off_the_data_is_flagged():
    losses = LOSSES * np.random.default_rng(2).exponential(size=LOSSES.shape)
    assert "largest loss seen" in audit(losses, MASKS, loss_bound=losses.max()).summary
    assert audit(losses.clip(0, 2), MASKS, loss_bound=2).warnings == []


@pytest.mark.parametrize("scale", [0.1, 4.6])
def test_without_their_bound_losses_give_a_measured_gap_and_no_bound_on_it(scale):
    result = audit(LOSSES * scale, MASKS)
    assert result.gap.mean == pytest.approx(scale * audit(LOSSES, MASKS).gap.mean)
    assert {each.status for each in result.bounds.values()} == {"not_applicable"}
    assert "`loss_bound`" in result.summary
