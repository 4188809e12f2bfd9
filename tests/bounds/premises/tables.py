"""Tables with known answers, and the bounds worked out by their definitions."""

import math
from collections import Counter

import numpy as np

from tests import running


def audit(losses, masks, **fields):
    return running.run("supersample-audit", losses=losses, masks=masks, **fields)


def coins(rng, *shape):
    return rng.integers(2, size=shape)


def hide_members(ghost_losses, masks):
    """The losses of a model that is perfect on what it was trained on."""
    return ghost_losses * (masks[..., None] != np.arange(2))


def values(result):
    return {name: each.value for name, each in result.bounds.items() if each.value is not None}


def information(outcomes, masks):
    """The divergence of the observed joint law from (the outcome's law) × (a fair coin)."""
    joint, marginal = Counter(zip(outcomes, masks, strict=True)), Counter(outcomes)
    return sum(c * math.log(2 * c / marginal[x]) for (x, _), c in joint.items()) / len(masks)


def pair_informations(table, masks):
    columns = zip(table.swapaxes(0, 1).tolist(), masks.T.tolist(), strict=True)
    return np.array([information(list(map(str, xs)), js) for xs, js in columns]).clip(0)
