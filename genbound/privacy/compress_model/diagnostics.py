"""A linear model before and after compression: its errors, and what an attack recalls from it.

Every figure comes from the original weights or from the released Ŵ, never from U or V.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from genbound.data.classes import LabelledRows, class_margins
from genbound.errors import InvalidInput, NumericalError
from genbound.fields import Model
from genbound.numerics.monte_carlo import estimate
from genbound.numerics.notation import Floats
from genbound.results import Estimate

_BLOCK_ENTRIES = 1 << 20


class BeforeAndAfter(Model):
    """A share of the same rows under both models. Standard errors are over those rows."""

    original: Estimate
    compressed: Estimate
    change: Estimate = Field(description="`compressed` less `original`.")


class Diagnostics(Model):
    """Measured on the data without any protection: do not publish them."""

    train_error: BeforeAndAfter
    test_error: BeforeAndAfter | None = Field(description="Null without `test`.")
    recall: BeforeAndAfter | None = Field(
        description="The share of training rows that the attack flags; null without enough `test` "
        "rows. The standard errors take the attack's threshold as given."
    )
    false_positives: BeforeAndAfter | None = Field(
        description="The share that it flags of the test rows that did not set its threshold."
    )


def check_linear(shape: Sequence[int], rows: LabelledRows, field: str) -> None:
    """Refuse weights that are not a linear classifier of these rows."""
    if len(shape) > 2:
        raise InvalidInput(
            "weights",
            f"with `{field}`, give a vector (two classes) or a classes × features matrix",
            code="wrong_shape",
        )
    columns, outputs = rows.x.shape[1], shape[0] if len(shape) == 2 else 1
    if shape[-1] not in (columns, columns + 1):
        raise InvalidInput(
            f"{field}.x",
            f"has {columns} columns, but `weights` has {shape[-1]}; give one weight a column, and "
            "any intercept last",
            code="wrong_shape",
        )
    if len(rows.classes) != max(2, outputs):
        raise InvalidInput(
            "labels",
            f"the weights tell {max(2, outputs)} classes apart, not {len(rows.classes)}; name "
            "those classes here, in the weights' order",
            code="mismatch",
        )
    if not rows.count:
        raise InvalidInput(
            f"{field}.y", "has no row of the model's classes; check `labels`", code="too_few"
        )


def measure_margins(models: Floats, rows: LabelledRows, normalize: bool, field: str) -> Floats:
    """rows × models, for `models` laid out as models × outputs × features."""
    kept, classes = rows.members()
    count, outputs, width = models.shape
    flat, x = np.ascontiguousarray(models.reshape(-1, width).T), rows.x.load()
    margins = np.empty((len(kept), count))
    size = max(1, _BLOCK_ENTRIES // (outputs + (0 if rows.x.info.sparse else width)))
    for start in range(0, len(kept), size):
        block = slice(start, start + size)
        scores = _scores(x[kept[block]].astype(np.float64), flat, normalize, field)
        for index, own in enumerate(np.split(scores, count, axis=1)):
            by_class = own if outputs > 1 else np.hstack([np.zeros_like(own), own])
            margins[block, index] = class_margins(by_class, classes[block])
    return margins


@np.errstate(all="ignore")
def _scores(block: Any, flat: Floats, normalize: bool, field: str) -> Floats:
    columns = block.shape[1]
    scores, norms = block @ flat[:columns], np.ones(1)
    if normalize:
        norms = np.sqrt((block * block).sum(axis=1))
        scores /= np.where(norms > 0, norms, 1)[:, None]
    if len(flat) > columns:
        scores += flat[columns]
    if not (abs(scores).max() < 1e300 and np.isfinite(norms).all()):
        raise NumericalError(f"the scores of `{field}.x` overflow; rescale its rows")
    return np.asarray(scores)


def least_test_rows(false_positive_rate: float) -> int:
    """The attack sets its threshold on half of the test rows, which must resolve this rate."""
    return 2 * max(1, math.ceil(1 / false_positive_rate) - 1)


def diagnose(
    train: Floats, test: Floats | None, false_positive_rate: float, generator: np.random.Generator
) -> Diagnostics:
    """`train` and `test` hold margins, the original model's and then the compressed one's.

    The attack flags a row whose margin is large. For two classes that is the paper's correlation
    ⟨model, z − E z⟩ with z = ±x, up to a constant that the threshold absorbs.
    """
    recall = false_positives = None
    if test is not None and len(test) >= least_test_rows(false_positive_rate):
        calibration, ghosts = np.array_split(generator.permutation(test), 2)
        # A new row exceeds the k-th largest of m others with probability at most k/(m + 1).
        rank = max(1, math.floor(false_positive_rate * (len(calibration) + 1)))
        thresholds = np.sort(calibration, axis=0)[-rank]
        recall, false_positives = _change(train > thresholds), _change(ghosts > thresholds)
    return Diagnostics(
        train_error=_change(train <= 0),
        test_error=None if test is None else _change(test <= 0),
        recall=recall,
        false_positives=false_positives,
    )


def _change(flags: NDArray[np.bool_]) -> BeforeAndAfter:
    original, compressed = flags.T.astype(np.float64)
    return BeforeAndAfter(
        original=estimate(original),
        compressed=estimate(compressed),
        change=estimate(compressed - original),
    )
