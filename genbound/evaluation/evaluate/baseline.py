"""Signs that `baseline` is the wrong column, or in another order. Any model gains over that.

A real model, however weak, goes with the labels. A constant one is plainly meant.
"""

import re

import numpy as np

from genbound.numerics.notation import Floats, Indices

_NAMES_AN_OUTCOME = re.compile(r"(?i)(^|[ _.-])(loss|errors?|wrong|correct)$")


def doubt_classes(name: str, baseline: Indices, labels: Indices) -> str | None:
    if _NAMES_AN_OUTCOME.search(name) and labels.max() <= 1:
        return _doubt("is named like a column of errors, not of predictions")
    count, n = max(baseline.max(), labels.max()) + 1, len(labels)
    given, true = (np.bincount(each, minlength=count) / n for each in (baseline, labels))
    if max(given.max(), true.max()) == 1:
        return None
    # Cohen's κ, and its standard deviation were the rows shuffled.
    chance = given @ true
    agreement = (np.mean(baseline == labels) - chance) / (1 - chance)
    luck = np.sqrt(abs(chance + chance**2 - (given * true) @ (given + true)) / n) / (1 - chance)
    return _doubt_guessing(agreement, float(luck))


@np.errstate(all="ignore")
def doubt_values(baseline: Floats, labels: Floats) -> str | None:
    if np.ptp(baseline) == 0 or np.ptp(labels) == 0:
        return None
    return _doubt_guessing(np.corrcoef(baseline, labels)[0, 1], len(labels) ** -0.5)


def doubt_losses(baseline: Floats, losses: Floats, loss_bound: float) -> str | None:
    if baseline.mean() > 0.7 * loss_bound and losses.mean() < 0.3 * loss_bound and np.ptp(baseline):
        return _doubt("is mostly near `loss_bound`, as accuracies are")
    return None


def _doubt_guessing(association: float, luck: float) -> str | None:
    """`association` is 1 for a perfect model, and 0 ± `luck` for one that guesses."""
    if association < min(3 * luck, 0.2):
        return _doubt("agrees with the labels no more than guessing would")
    return None


def _doubt(sign: str) -> str:
    return (
        f"`baseline` {sign}. Check that it is the right column, coded like the model's and in the "
        "rows' order; if so, set `weak_baseline`."
    )
