"""`combined`: a weighted sum of LiRA and RMIA, weighted as works best on the references.

LiRA is the better where logits are Gaussian and it is sure. RMIA orders the other records, and
suits a forest's votes. The references' members are no secret, so they can be attacked to see how
much each counts, without reading the target's.
"""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from genbound.numerics.notation import Floats
from genbound.operations.operation import no_progress
from genbound.privacy.membership_attack import attacks
from genbound.privacy.membership_attack.references import IN, OUT, UNUSED, References

_ROUNDS, _RECORDS = 4, 4000
# A value is an atom if more than this share of the records have it. Rounding leaves smaller ones,
# which do LiRA no harm.
_ATOM_SHARE = 0.03
# How firmly each weight is held at its usual value.
_FIRMNESS = np.array([10, 10, 1, 1])


def features(lira: Floats, rmia: Floats, logits: Floats, outside: Floats) -> Floats:
    """Four × records: LiRA's log-ratio below the top logit and at it, and RMIA's near 0 and far."""
    # If the IN law is the wider, LiRA takes even a fit below the OUT models' for a member's.
    lira = np.where(logits < outside, np.minimum(lira, 0), lira)
    # A probability of 1 hides how large the logit was.
    nats, saturated = np.log(rmia + 1e-300), logits == logits.max()
    saturated &= saturated.sum() > 1
    return np.array([lira * ~saturated, lira * saturated, nats.clip(-0.1, 0.1), np.tanh(nats)])


def weights(
    references: References,
    population: attacks.Population,
    logits: Floats,
    generator: np.random.Generator,
) -> Floats:
    """By logistic regression. Two references leave none to attack with, and give the usual ones."""
    trust = (1 - _share_on_atoms(logits[attacks.sample(references.order)])) ** 3
    usual = np.array([0.6 * trust, 0.06 * trust, 2, 1])
    signed = np.hstack([np.empty((4, 0)), *_held_out(references, population, generator)])
    signed = signed.clip(-10, 10)

    def loss(weights: Floats) -> tuple[float, Floats]:
        chances, away = expit(weights @ signed), weights - usual
        value = _FIRMNESS @ away**2 / 2 - np.log(chances + 1e-300).sum()
        return value, _FIRMNESS * away - signed @ (1 - chances)

    found: Floats = minimize(loss, usual, jac=True, bounds=[(1e-4, 50)] * 4).x
    return found


def _held_out(
    references: References, population: attacks.Population, generator: np.random.Generator
) -> Iterator[Floats]:
    """The features of one IN reference of each record, and the negated ones of one OUT reference.

    Both face the same others, so the number of those on either side gives nothing away.
    """
    some = attacks.sample(references.order, _RECORDS)
    signals, sides = references.signals[:, some], references.sides[:, some]
    usable = (sides == IN).any(axis=0) & (sides == OUT).any(axis=0)
    usable &= (sides != UNUSED).sum(axis=0) > 2
    if not usable.any():
        return
    records = np.arange(len(usable))
    for _ in range(min(_ROUNDS, len(sides) // 2)):
        keys, others = generator.random(sides.shape), sides.copy()
        held_out = np.array(
            [np.where(sides == side, keys, -1).argmax(axis=0) for side in (OUT, IN)]
        )
        others[held_out, records] = UNUSED
        seen = references._replace(signals=signals, sides=others, order=records).moments(
            no_progress
        )
        for sign, models in zip((-1, 1), references.models[held_out], strict=True):
            logits, probabilities = references.scale.convert(signals[models, records])
            lira, rmia = population.lira_online(logits, seen), attacks.rmia(probabilities, seen)
            yield sign * features(lira, rmia, logits, attacks.out_logits(seen))[:, usable]


def _share_on_atoms(logits: Floats) -> float:
    """Gaussians have no atoms, but a forest's votes do, and so does a probability of 1."""
    counts = np.unique_counts(logits).counts
    return float(counts[counts > max(1, _ATOM_SHARE * counts.sum())].sum() / counts.sum())
