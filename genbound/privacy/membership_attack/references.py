"""What the reference models say of each record, without giving the target's members away."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genbound.numerics.compiling import compiled
from genbound.numerics.notation import Floats, Indices
from genbound.operations.operation import Progress

# The two sides of a record: the models that did not train on it, and those that did.
OUT, IN = 0, 1
UNUSED = 2
# A block of this many entries stays in the processor's cache.
_BLOCK = 1 << 15
_LARGEST_LOGIT, _LARGEST_SINGLE_LOGIT = 1e50, 80


class Scale:
    """Turns signals into logits and probabilities, a loss being read as cross-entropy.

    An infinite logit would outweigh all others, so it is put just beyond those of a `sample`.
    """

    def __init__(self, signal: str, sample: NDArray[Any]) -> None:
        self.signal, self.limits = signal, (-_LARGEST_LOGIT, _LARGEST_LOGIT)
        logits = self.convert(sample)[0]
        finite = logits[np.abs(logits) < _LARGEST_LOGIT]
        self.limits = (-1.0, 1.0)
        if len(finite):
            self.limits = float(finite.min() - 1), float(finite.max() + 1)

    @np.errstate(divide="ignore", over="ignore")
    def convert(self, signals: NDArray[Any], *, rough: bool = False) -> tuple[Floats, Floats]:
        """`rough` allows logarithms in single precision, which take a quarter of the time."""
        values = np.ascontiguousarray(signals, np.float64)
        if self.signal == "logit":
            logits, probabilities = values.copy(), 1 / (1 + np.exp(-values))
        elif self.signal == "probability":
            single = rough and max(map(abs, self.limits)) < _LARGEST_SINGLE_LOGIT
            logits, probabilities = np.empty_like(values, np.float32 if single else None), values
            _odds(values.ravel(), logits.ravel())
            np.log(logits, out=logits)
        else:
            probabilities = np.exp(-values)
            logits = -values - np.log(1 - probabilities)
        return logits.clip(*self.limits, out=logits), probabilities


class Moments(NamedTuple):
    """Each array is side × records. A mean of no models is 0."""

    models: Floats
    logit: Floats
    # The sum of the logits' squared distances from their mean.
    squares: Floats
    probability: Floats
    # The records in the order in which they are sampled.
    order: Indices

    def add(self, logits: Floats, probabilities: Floats, members: NDArray[np.bool]) -> None:
        """Count one more model, in place (Welford's update)."""
        for side, chosen in [(OUT, ~members), (IN, members)]:
            self.models[side] += chosen
            weight, change = chosen / np.maximum(self.models[side], 1), logits - self.logit[side]
            self.logit[side] += weight * change
            self.squares[side] += (chosen - weight) * change**2
            self.probability[side] += weight * (probabilities - self.probability[side])


class References(NamedTuple):
    """`models` are rows of `signals`. `sides` has a row for each of them."""

    signals: NDArray[Any]
    models: Indices
    sides: NDArray[np.uint8]
    scale: Scale
    # The records in the order in which they are sampled.
    order: Indices

    def moments(self, progress: Progress) -> Moments:
        records = self.signals.shape[1]
        width, sums = max(16, _BLOCK // len(self.models)), np.empty((4, 2, records))
        for start in range(0, records, width):
            block = np.s_[start : start + width]
            converted = self.scale.convert(self.signals[self.models, block], rough=True)
            sums[:, :, block] = _block_moments(*converted, self.sides[:, block].copy())
            progress(start / records)
        models, logit, squares, probability = sums
        return Moments(models, logit, squares, probability, self.order)


def unrelated(members: NDArray[np.uint8], target: int, models: list[int], coins: int) -> list[int]:
    """The models whose masks neither copy the target's, nor follow it more than the others do.

    A dependence that all references share, as with balanced masks, is left to `surplus`.
    """
    own, records = members[target], members.shape[1]
    share, correlations = np.count_nonzero(own) / records, {}
    for model in models:
        theirs = np.count_nonzero(members[model]) / records
        covariance = np.count_nonzero(own & members[model]) / records - share * theirs
        if 0 < theirs < 1:
            correlations[model] = covariance / (share * (1 - share) * theirs * (1 - theirs)) ** 0.5
    shared = min(correlations.values(), key=abs, default=0.0)
    related = {
        model
        for model, correlation in correlations.items()
        if correlation**2 > 0.8 or abs(correlation - shared) > 6 / coins**0.5
    }
    return [model for model in models if model not in related]


def surplus(
    counts: Indices, is_member: NDArray[np.bool], generator: np.random.Generator
) -> Indices:
    """How many references each record must give up: IN ones if positive, OUT ones if negative.

    If every record is in half of all models, a member has one IN reference fewer than a non-member.
    So each record is matched with the count at its own quantile in the other group, and both keep
    only what they have in common. The numbers used then have one law in both groups, for any masks.
    """
    size, groups = counts.max() + 1, [~is_member, is_member]
    shares = [np.bincount(counts[group], minlength=size) / group.sum() for group in groups]
    matched = np.empty_like(counts)
    for group, own, other in zip(groups, shares, shares[::-1], strict=True):
        found = counts[group]
        quantiles = own.cumsum()[found] - own[found] * generator.random(len(found))
        matched[group] = other.cumsum()[:-1].searchsorted(quantiles)
    return counts - matched


def mirror(sides: NDArray[np.uint8], is_member: NDArray[np.bool]) -> None:
    """Have each non-member of a supersample give up the references that its partner did."""
    partners = sides[:, is_member]
    sides[:, ~is_member] = np.where(partners == UNUSED, UNUSED, 1 - partners)


@compiled()
def give_up(
    sides: NDArray[np.uint8], records: Indices, surplus: Indices, generator: np.random.Generator
) -> None:
    """Mark each record's `surplus` as unused. A fixed choice could itself reveal the bit."""
    for place, record in enumerate(records):
        side, left = IN if surplus[place] > 0 else OUT, abs(surplus[place])
        while left:
            model = int(generator.random() * len(sides))
            if sides[model, record] == side:
                sides[model, record] = UNUSED
                left -= 1


@compiled()
def _odds(probabilities: Floats, out: NDArray[Any]) -> None:
    for entry in range(len(out)):
        out[entry] = probabilities[entry] / (1 - probabilities[entry])


@compiled()
def _block_moments(logits: Floats, probabilities: Floats, sides: NDArray[np.uint8]) -> Floats:
    models, records = logits.shape
    sums = np.zeros((4, 2, records))
    for side in (OUT, IN):
        count, mean, squares, probability = (
            sums[0, side],
            sums[1, side],
            sums[2, side],
            sums[3, side],
        )
        for model in range(models):
            for record in range(records):
                used = np.float64(sides[model, record] == side)
                count[record] += used
                mean[record] += used * logits[model, record]
                probability[record] += used * probabilities[model, record]
        for record in range(records):
            mean[record] /= max(count[record], 1.0)
            probability[record] /= max(count[record], 1.0)
        for model in range(models):
            for record in range(records):
                used = np.float64(sides[model, record] == side)
                squares[record] += used * (logits[model, record] - mean[record]) ** 2
    return sums
