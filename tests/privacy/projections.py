"""The random projection as a matrix."""

import numpy as np

from genbound.privacy.theta import Theta


def matrix(seed, rows, subspace):
    theta = Theta(seed, subspace)
    return np.array([theta.expand(unit, rows) for unit in np.eye(subspace)]).T
