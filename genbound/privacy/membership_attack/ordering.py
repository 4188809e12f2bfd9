"""Orders models and records by their contents, so that the order they came in changes no figure.

The attacks draw random numbers for each model and record, and fit some things to a sample.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from genbound.numerics.compiling import compiled
from genbound.numerics.notation import Indices
from genbound.privacy.membership_attack.schema import Signal
from genbound.privacy.theta import GOLDEN, scramble


def record_order(
    signals: NDArray[Any], members: NDArray[np.uint8], target: int, signal: Signal
) -> Indices:
    """The records by how well the target fits them, which is the same for every kind of signal.

    A hash of the other models breaks ties. The target's members only break those that remain,
    between records that no attack can tell apart.
    """
    fit = signals[target] * (-1.0 if signal == "loss" else 1.0)
    order = np.argsort(fit)
    ranked = fit[order]
    is_next_equal = ranked[:-1] == ranked[1:]
    is_tied = np.r_[is_next_equal, False] | np.r_[False, is_next_equal]
    if len(tied := np.sort(order[is_tied])):
        hashes = _hashes(signals, members, target, tied)
        order[is_tied] = tied[np.lexsort((hashes << 1 | members[target, tied], fit[tied]))]
    return order


def model_order(signals: NDArray[Any], members: NDArray[np.uint8], records: Indices) -> list[int]:
    """The models by their members, and then by their signals, on some of the ordered `records`."""
    some = records[:: 1 + len(records) // 200]
    return sorted(
        range(len(members)),
        key=lambda row: (members[row, some].tolist(), signals[row, some].tolist()),
    )


@np.errstate(over="ignore")
def _hashes(
    signals: NDArray[Any], members: NDArray[np.uint8], target: int, records: Indices
) -> NDArray[np.uint64]:
    """Of each record's signals and memberships, leaving out whether the target trained on it."""

    def bits(model: int) -> NDArray[np.uint32]:
        # In single precision, the last digits that a file's format keeps or drops do not count.
        singles: NDArray[np.float32] = np.add(signals[model].take(records), 0, dtype=np.float32)
        return singles.view(np.uint32)

    hashes, own = np.zeros(len(records), np.uint64), bits(target)
    for model in set(range(len(signals))) - {target}:
        _add_model(hashes, own, bits(model), members[model].take(records))
    return hashes


@compiled()
def _add_model(
    hashes: NDArray[np.uint64],
    targets: NDArray[np.uint32],
    signals: NDArray[np.uint32],
    members: NDArray[np.uint8],
) -> None:
    """Sums that wrap around are the same in any order of the models and of the records."""
    cells = np.empty_like(hashes)
    for record in range(len(hashes)):
        both = np.uint64(targets[record]) << np.uint64(32) | signals[record]
        cells[record] = scramble(both + GOLDEN * np.uint64(members[record] + 1))
    of_model = cells.sum()
    for record in range(len(hashes)):
        hashes[record] += scramble(cells[record] + of_model)
