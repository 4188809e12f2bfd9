"""LiRA (Carlini et al. 2022) and RMIA (Zarifzadeh, Liu and Shokri 2024). Higher means member.

LiRA fits two Gaussians to each record's logits, OUT of training and IN it. A few references fit
them badly, so each variance, and the gap between the two means, is shrunk towards that of records
of the same level (the midpoint of the means): easy records differ from hard ones in both.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from genbound.numerics.notation import Floats, Indices
from genbound.privacy.membership_attack.references import IN, OUT, Moments

# Where the bins of a trend start, as quantiles. The few hard records leak most, and get more bins.
_BINS = np.array([0, 0.01, 0.03, 0.07, 0.15, 0.3, 0.5, 0.7, 0.9])
_SMALLEST_BIN = 20
# Online attacks need this share of the records to have been seen both IN and OUT.
_MIN_ON_BOTH_SIDES = 0.1
# Trends are fitted to at most this many records, and applied to this many at a time.
_SAMPLE = 30_000
# A trend counts as this many models at most, in a record's variance.
_MAX_PRIOR_DEGREES = 30.0
# Models that trained on a record agree about it more closely than those that did not.
_SCATTER_TO_VARIANCE = (1.4, 1.0)
# Offline RMIA's a: a record's probability IN training is taken to be a·(that OUT of it) + 1 − a.
_OFFLINE_SLOPE = 0.3

Trend = Callable[[Floats], Floats]


def rmia(probabilities: Floats, seen: Moments) -> Floats:
    """Pr(x | target)/Pr(x). RMIA's score is its rank among other records', so their ROCs agree."""
    known, means = seen.models > 0, seen.probability
    some = sample(seen.order)
    both = known[:, some].all(axis=0)
    # Pr(x) is the midpoint of the IN and OUT probabilities. A side without a model is filled in.
    if means.max(axis=0).mean() <= 0.5:
        # A language model's likelihoods are so small that any shift would swamp them.
        marginal = np.where(known, means, means[::-1]).mean(axis=0)
    elif both.mean() < _MIN_ON_BOTH_SIDES:
        slope = _OFFLINE_SLOPE
        guesses = [np.maximum(means[IN] - (1 - slope), 0) / slope, slope * means[OUT] + (1 - slope)]
        marginal = np.where(known, means, guesses).mean(axis=0)
    else:
        # The records that were seen on both sides show how far apart the two lie.
        levels = _levels(seen.models, means, _steps_to_level(means[:, some], both.astype(float)))
        marginal = np.maximum(levels, means.sum(axis=0) / 2)
    ratios: Floats = probabilities / (marginal + 1e-300)
    return ratios


def out_logits(seen: Moments) -> Floats:
    """Each record's mean OUT logit. Without one, its mean IN logit less the common gap."""
    known, some = seen.models > 0, sample(seen.order)
    counts = np.maximum(known[:, some].sum(axis=1), 1)
    outside, inside = (seen.logit[:, some] * known[:, some]).sum(axis=1) / counts
    guess = np.where(known[IN], seen.logit[IN] - inside + outside, outside)
    logits: Floats = np.where(known[OUT], seen.logit[OUT], guess)
    return logits


def lira_offline(logits: Floats, seen: Moments) -> Floats:
    """How far the target lies above the OUT models, in their standard deviations."""
    mean, squares = out_logits(seen), seen.squares[OUT]
    degrees = np.maximum(seen.models[OUT] - 1, 0)
    some = sample(seen.order)
    if not degrees[some].any():
        return logits - mean
    sampled = mean[some], squares[some], degrees[some]
    usual = _trend(*sampled)(mean) + _floor(*sampled)
    variance = (_MAX_PRIOR_DEGREES * usual + squares) / (_MAX_PRIOR_DEGREES + degrees)
    scores: Floats = (logits - mean) / np.sqrt(variance * (1 + 1 / (degrees + 1)))
    return scores


@dataclass(frozen=True)
class Laws:
    """Student's laws for a new model's logits. Each array is side × records."""

    mean: Floats
    variance: Floats
    degrees: Floats

    def log_ratio(self, logits: Floats) -> Floats:
        distance = (logits - self.mean) ** 2 / (self.variance * self.degrees)
        surprise = np.log(self.variance) + (self.degrees + 1) * np.log1p(distance)
        ratio: Floats = (surprise[OUT] - surprise[IN]) / 2
        return ratio

    def margin(self, rate: float) -> Floats:
        """How many of its deviations the IN mean lies above the threshold for this rate."""
        deviation = np.sqrt(self.variance)
        threshold = self.mean[OUT] - ndtri(rate) * deviation[OUT]
        margin: Floats = (self.mean[IN] - threshold) / deviation[IN]
        return margin


@dataclass(frozen=True)
class Population:
    """What records have in common, as trends in their level."""

    # The level of a record that was seen on one side only, from that side's mean.
    to_level: list[Trend]
    gap: Trend
    gap_variance: Trend
    variances: list[Trend]
    floor: float
    # How many models the trends in `variances` are worth.
    degrees: float

    @classmethod
    def fit(cls, seen: Moments) -> Self | None:
        """None if too few records were seen on both sides."""
        some = sample(seen.order)
        both = seen.models[:, some].all(axis=0)
        if both.mean() < _MIN_ON_BOTH_SIDES:
            return None
        models, means, squares = (each[:, some] for each in seen[:3])
        degrees = np.maximum(models - 1, 0)
        weight = models.prod(axis=0) / np.maximum(models.sum(axis=0), 1)
        gaps = means[IN] - means[OUT]
        to_level = _steps_to_level(means, weight)
        level = _levels(models, means, to_level)
        gap = _trend(level, gaps * weight, weight)
        scatter = (gaps - gap(level)) ** 2 * weight
        # With one model on a side, only the scatter of the gaps shows the variance.
        sums = [
            (squares[side], degrees[side])
            if np.mean(degrees[side] > 0) > 0.1
            else (part * scatter, both)
            for side, part in enumerate(_SCATTER_TO_VARIANCE)
        ]
        variances = [_trend(level, *each) for each in sums]
        floor = _floor(level, *np.sum(sums, axis=0))
        usual = np.array([trend(level) for trend in variances]) + floor
        noise = (usual / np.maximum(models, 1)).sum(axis=0)
        gap_variance = _trend(level, scatter - noise * weight, weight)
        prior_degrees = _prior_degrees(squares / usual, degrees)
        return cls(to_level, gap, gap_variance, variances, floor, prior_degrees)

    def laws(self, models: Floats, means: Floats, squares: Floats) -> Laws:
        level, known = _levels(models, means, self.to_level), models > 0
        usual = np.array([trend(level) for trend in self.variances]) + self.floor
        degrees = self.degrees + np.maximum(models - 1, 0)
        variance = (self.degrees * usual + squares) / degrees
        # Most gaps lie nearer their trend than its variance says, and a few lie far out. So shrink
        # as if the variance were smaller, but never by more than two standard errors.
        gap, spread = self.gap(level), np.maximum(self.gap_variance(level), 0.05 * usual[OUT]) / 3
        errors = variance / np.maximum(models, 1)
        noise = errors.sum(axis=0)
        shift = (means[IN] - means[OUT] - gap) * noise / (spread + noise)
        shift = shift.clip(-2 * np.sqrt(noise), 2 * np.sqrt(noise)) * known.all(axis=0)
        signs = np.array([[-1], [1]])
        mean = np.where(known, means - signs * shift * errors / noise, level + signs * gap / 2)
        doubt = np.where(known, errors, errors[::-1] + spread)
        doubt -= known.all(axis=0) * errors**2 / (spread + noise)
        return Laws(mean, variance + doubt, degrees)

    def _in_blocks(self, seen: Moments) -> Iterator[tuple[slice, Laws]]:
        for start in range(0, seen.models.shape[1], _SAMPLE // 4):
            block = np.s_[start : start + _SAMPLE // 4]
            yield block, self.laws(*(each[:, block] for each in seen[:3]))

    def lira_online(self, logits: Floats, seen: Moments) -> Floats:
        """The log-likelihood ratio of IN to OUT; 0 for a record that has no reference."""
        ratios = [laws.log_ratio(logits[block]) for block, laws in self._in_blocks(seen)]
        return np.where(seen.models.any(axis=0), np.concatenate(ratios), 0.0)

    def margins(self, seen: Moments, rate: float) -> Floats:
        return np.concatenate([laws.margin(rate) for _, laws in self._in_blocks(seen)])


def sample(order: Indices, most: int = _SAMPLE) -> Indices:
    """At most `most` of the records in `order`, evenly spaced."""
    return order if len(order) <= most else order[np.arange(most) * len(order) // most]


def _trend(levels: Floats, totals: Floats, weights: Floats) -> Trend:
    """Σ totals/Σ weights in bins of the level, joined by straight lines."""
    order = np.flatnonzero(weights)
    order = order[levels[order].argsort()]
    starts = np.unique((_BINS * len(order) // _SMALLEST_BIN * _SMALLEST_BIN).astype(int))
    level, total, weight = (
        np.add.reduceat(each[order], starts, dtype=float)
        for each in (levels * weights, totals, weights)
    )
    return lambda at: np.interp(at, level / weight, total / weight)


def _steps_to_level(means: Floats, weights: Floats) -> list[Trend]:
    """For each side, how far a record's mean there lies from its level."""
    return [_trend(side, (means.mean(axis=0) - side) * weights, weights) for side in means]


def _levels(models: Floats, means: Floats, to_level: list[Trend]) -> Floats:
    levels: Floats = means.mean(axis=0)
    for side, step in enumerate(to_level):
        alone = models[1 - side] == 0
        levels[alone] = means[side, alone] + step(means[side, alone])
    return levels


def _floor(levels: Floats, squares: Floats, degrees: Floats) -> float:
    """Added to every variance: models that agree exactly must not make any surprise infinite."""
    return float(1e-3 * squares.sum() / degrees.sum() + 1e-9 * levels.var() + 1e-30)


def _prior_degrees(squares: Floats, degrees: Floats) -> float:
    """From squares in units of their trend. If records' variances differ, their two sides agree."""
    measured = degrees.all(axis=0)
    if measured.sum() < _SMALLEST_BIN:
        return _MAX_PRIOR_DEGREES
    covariance = np.cov(squares[:, measured] / degrees[:, measured])[OUT, IN]
    # An inverse χ² law with ν degrees has a relative variance of 2/(ν − 4).
    return float(min(4 + 2 / max(covariance, 1e-9), _MAX_PRIOR_DEGREES))
