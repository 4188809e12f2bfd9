"""Independent trials: their random streams, their shards, and the mean of what they measure."""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from genbound.numerics.notation import Floats
from genbound.results import Estimate

SHARD_SECONDS = 0.5
MAX_SHARDS = 2000
# Student's quantile overflows further out, where an approximate level means nothing anyway.
_LEAST_TAIL = 1e-100


def trial_generator(seed: int, stream: str, trial: int = 0) -> np.random.Generator:
    """A generator that depends on its three arguments alone, whichever worker asks for it."""
    key = (zlib.crc32(stream.encode()), trial)
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=key)))


def trial_shards(trials: int, seconds_per_trial: float) -> list[range]:
    """The trials' indices, in order, in nearly equal runs that are each worth a worker's while."""
    wanted = math.ceil(min(trials * seconds_per_trial / SHARD_SECONDS, MAX_SHARDS))
    # An odd few would leave one of two workers idle at the end.
    count = max(1, min(wanted + wanted % 2 if wanted > 1 else 1, trials))
    return [range(*ends) for ends in pairwise(trials * i // count for i in range(count + 1))]


def join(parts: Sequence[Mapping[str, NDArray[Any]]]) -> dict[str, NDArray[Any]]:
    """The shards' arrays by name, laid end to end along the first axis."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def estimate(samples: ArrayLike) -> Estimate:
    """The mean of one figure a trial, with its standard error."""
    values = np.asarray(samples, dtype=np.float64)
    error = float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else None
    return Estimate(mean=float(values.mean()), standard_error=error)


def interval(samples: ArrayLike, delta: float = 0.05) -> list[float] | None:
    """A two-sided interval for the mean at level 1 − `delta`; None for a single trial.

    Student's interval pays for a variance estimated from few trials, but falls short on the long
    side of a skewed figure. So that side is stretched by Hall's transformation (1992, "On the
    removal of skewness by transformation"). The level is approximate: this certifies nothing.
    """
    from scipy.special import stdtrit

    values = np.asarray(samples, dtype=np.float64)
    count, centre = len(values), estimate(values)
    if centre.standard_error is None:
        return None
    if centre.standard_error == 0:
        return [centre.mean, centre.mean]
    quantile = -float(stdtrit(count - 1, max(delta / 2, _LEAST_TAIL)))
    lean = float(np.mean(((values - centre.mean) / centre.standard_error) ** 3)) / count**2
    return [
        centre.mean - _reach(quantile, -lean) * centre.standard_error,
        centre.mean + _reach(quantile, lean) * centre.standard_error,
    ]


def linearised(figure: Callable[..., float], *columns: Floats) -> Floats:
    """Stand-in samples, one a trial, for `figure` of the columns' means (the delta method).

    Their mean is that figure, and their `estimate` and `interval` carry its error. No column may
    be negative. Each slope is a secant over one standard error, so a kink does no harm.
    """
    means = [float(column.mean()) for column in columns]
    samples = np.full(len(columns[0]), figure(*means))
    for i, column in enumerate(columns):
        step = estimate(column).standard_error or 0.0
        low, high = max(means[i] - step, 0.0), means[i] + step
        if high > low:
            below, above = (figure(*means[:i], end, *means[i + 1 :]) for end in (low, high))
            samples += (above - below) * ((column - means[i]) / (high - low))
    return samples


def _reach(quantile: float, lean: float) -> float:
    """The standard errors to one end, `lean` being the skewness of the mean towards that end."""
    if lean <= 0:
        return quantile
    # 3(1 − root)/lean, written so that nothing cancels for a small lean.
    root = math.cbrt(1 - lean * (quantile + lean / 6))
    return max(quantile, 3 * (quantile + lean / 6) / (1 + root + root**2))
