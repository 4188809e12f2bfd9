"""Signs that a column is not what the request takes it for. Each gives a warning."""

import re
from collections.abc import Iterator

import numpy as np

from genbound.data.frames import quoted
from genbound.evaluation.evaluate.rows import ScoredRows
from genbound.evaluation.predictions import Columns
from genbound.numerics.notation import Floats, Indices

_WEIGHT_NAME = re.compile(
    r"(?i)(.*\.)?"  # A field of a record.
    r"(((sampl|survey|design|instance|case|class|row|import|ip|fi?na?l)\w*?[ _.-]?|[pf])?"
    r"(weights?|wg?ts?)|ipw)"
    r"(#\d+)?"  # One of two joined files.
)


def baseline_warnings(rows: ScoredRows, predicted_values: Floats | None) -> Iterator[str]:
    """Any model gains over the wrong column, or over one that is in another order.

    A real model, however weak, goes with the labels. A constant one is plainly meant.
    """
    sign, guessing = None, "agrees with the labels no more than guessing would"
    if rows.baseline_predictions is not None and rows.baseline_predictions.ndim == 1:
        assert rows.labels is not None
        sign = guessing if _classes_are_guessed(rows.baseline_predictions, rows.labels) else None
    elif rows.baseline_scores is not None and rows.baseline_scores.ndim == 1:
        assert rows.scope.positive is not None
        ranks = np.searchsorted(np.sort(rows.baseline_scores), rows.baseline_scores)
        sign = guessing if _are_unrelated(ranks, 1 * rows.is_class(rows.scope.positive)) else None
    elif predicted_values is not None and rows.values is not None:
        sign = guessing if _are_unrelated(predicted_values, rows.values) else None
    elif _are_mirrored(rows.baseline_losses, rows.losses, rows.scope.loss_bound):
        sign = "is mostly near `loss_bound`, as grades are, but a lower loss is better"
    elif _are_mirrored(rows.grades, rows.baseline_grades, rows.scope.grade_bound):
        sign = "is mostly near 0, as losses are, but a higher grade is better"
    if sign:
        yield (
            f"`baseline` {sign}. Check that it is the right column, coded like the model's and in "
            "the rows' order; `weak_baseline` says that it is."
        )


def _classes_are_guessed(baseline: Indices, labels: Indices) -> bool:
    count, n = max(baseline.max(), labels.max()) + 1, len(labels)
    given, true = (np.bincount(each, minlength=count) / n for each in (baseline, labels))
    if max(given.max(), true.max()) == 1:
        return False
    # Cohen's κ, and its standard deviation were the rows shuffled.
    chance = given @ true
    agreement = (np.mean(baseline == labels) - chance) / (1 - chance)
    luck = np.sqrt(abs(chance + chance**2 - (given * true) @ (given + true)) / n) / (1 - chance)
    return _is_like_guessing(agreement, float(luck))


@np.errstate(all="ignore")
def _are_unrelated(baseline: Floats | Indices, labels: Floats | Indices) -> bool:
    if np.ptp(baseline) == 0 or np.ptp(labels) == 0:
        return False
    return _is_like_guessing(np.corrcoef(baseline, labels)[0, 1], len(labels) ** -0.5)


def _is_like_guessing(association: float, luck: float) -> bool:
    """`association` is 1 for a perfect model, and 0 ± `luck` for one that guesses."""
    return bool(association < min(3 * luck, 0.2))


def _are_mirrored(high: Floats | None, low: Floats | None, bound: float) -> bool:
    if high is None or low is None:
        return False
    varies = np.nanstd(high) > 0 and np.nanstd(low) > 0
    return bool(np.nanmean(high) > 0.7 * bound and np.nanmean(low) < 0.3 * bound and varies)


def unused_weights(columns: Columns) -> tuple[str, Floats] | None:
    """An unused column that is named as weights are, and holds unequal ones, with its cells."""
    # The longest name first, since a plain `weight` may be a patient's.
    for name, info in sorted(columns.table.columns.items(), key=lambda c: (-len(c[0]), c[0])):
        is_numbers = info.type in ("integer", "number") and not info.first_infinite
        if is_numbers and _WEIGHT_NAME.fullmatch(name) and name not in columns.used:
            # A row without a weight counts once.
            weights = np.nan_to_num(columns.scored(columns.table.frame.numbers(name)), nan=1)
            if weights.min() >= 0 and np.ptp(weights) > 0:
                return name, weights / weights.max()
    return None


def weights_warning(name: str) -> str:
    """What becomes of the column that `unused_weights` found."""
    return (
        f"column {quoted(name)} is not used as weights: every row counts alike. If the table was "
        "sampled by class, set `prevalence`; if by another column, name it as `group` and make "
        "a claim for each. If the rows do count alike, set `ignore_weights`."
    )
