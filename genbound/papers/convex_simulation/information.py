"""What a model reveals of J, given the supersample and Θ. All figures are in nats.

`centres` holds U for training sets that are equally likely. Ŵ is uniform in a ball around one.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.special import betainc, entr

from genbound.numerics.notation import LN2, Floats
from genbound.privacy.scheme import Scheme


def coin_entropy(chance: Floats | float) -> Floats:
    """The entropy of a coin with this chance of heads, in nats."""
    return np.asarray(entr(chance) + entr(1 - chance))


def model_entropy(models: Floats) -> float:
    """The entropy of equally likely models. Over all J, it is a deterministic learner's CMI."""
    # Rounding that parts two equal models can only raise the figure.
    rounded = np.round(models / (np.abs(models).max() or 1.0), 9) + 0.0
    counts = np.unique(rounded, axis=0, return_counts=True)[1]
    return float(entr(counts / len(models)).sum())


def decoding_floor(n: int, error: float) -> float:
    """Fano: the least CMI of a model from which each Jᵢ is guessed with this mean error."""
    return max(0.0, n * (LN2 - float(coin_entropy(min(error, 0.5)))))


def posterior_information(
    centres: Floats, sources: NDArray[np.int64], draws: Floats, noise: float
) -> tuple[float, float]:
    """Unbiased figures for what Ŵ reveals of its centre, and of which half of `centres` holds it.

    Draw s of Ŵ was made around `centres[sources[s]]`. Given a draw, every centre within `noise`
    of it is equally likely.
    """
    possible = cdist(draws, centres) <= noise
    possible[np.arange(len(draws)), sources] = True
    counts = possible.sum(axis=1)
    first_half = possible[:, : len(centres) // 2].sum(axis=1)
    return (
        float(np.log(len(centres) / counts).mean()),
        max(0.0, LN2 - float(coin_entropy(first_half / counts).mean())),
    )


def twin_information(distances: Floats, scheme: Scheme) -> Floats:
    """What Ŵ reveals of which of two centres it has: a bit, except where the balls overlap."""
    half_way = np.minimum(distances / (2 * scheme.noise), 1)
    information: Floats = LN2 * betainc(0.5, (scheme.subspace + 1) / 2, half_way**2)
    return information


def max_entropy_information(variance: float, scheme: Scheme) -> float:
    """A limit on I(Ŵ; J) = h(Ŵ) − h(V), if U's variance over J, summed over d, has this mean.

    No law has more entropy than the round Gaussian with the same total variance. The limit is
    concave in the variance, so the variance may be averaged over supersamples first.
    """
    d = scheme.subspace
    each = variance / (d * scheme.noise**2) + 1 / (d + 2)
    return d / 2 * math.log(2 * math.e * each) + math.lgamma(d / 2 + 1)
