"""The convex problems and their learners, on the unit ball, for many training sets at once.

With x = w/R, every loss is L·R·(g(⟨x, z⟩) + κ/2·‖x‖²) plus a term without x. `points` holds the
supersample, pair i in rows 2i and 2i + 1; each row of `members` lists one training set's rows.
"""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from genbound.numerics.notation import Floats
from genbound.privacy.scheme import row_norms

Members: TypeAlias = NDArray[np.int64]
LinkName: TypeAlias = Literal["linear", "logistic", "sigmoid"]

_MAX_STEPS = 300
_TOLERANCE = 1e-10


@dataclass(frozen=True)
class Loss:
    """g is `slope` times a 1-Lipschitz link, and `curvature` is κ."""

    link: LinkName
    slope: float = 1.0
    curvature: float = 0.0

    def values(self, margins: Floats) -> Floats:
        """g. The rest of the loss is the same for every point, so it is no part of a gap."""
        if self.link == "linear":
            return -self.slope * margins
        if self.link == "logistic":
            return self.slope * np.logaddexp(0, -margins)
        return -2 * self.slope * np.tanh(margins / 2)

    def pulls(self, margins: Floats) -> Floats:
        """−g′."""
        if self.link == "linear":
            return np.full_like(margins, self.slope)
        squashed = np.tanh(margins / 2)
        pulls: Floats = (1 - squashed) / 2 if self.link == "logistic" else 1 - squashed**2
        return self.slope * pulls

    @property
    def smoothness(self) -> float:
        """A limit on |g″|."""
        return self.slope * {"linear": 0.0, "logistic": 0.25, "sigmoid": 0.39}[self.link]


def minimise(loss: Loss, points: Floats, members: Members, penalty: float = 0.0) -> Floats:
    """ERM with `penalty`/2·‖x‖² added. For the non-convex link, a stationary point of it."""
    shares = np.zeros((len(members), len(points)))
    np.put_along_axis(shares, members, 1 / members.shape[1], axis=1)
    curvature = loss.curvature + penalty
    if loss.link == "linear":
        return _shrink(loss.slope * (shares @ points), curvature)
    return _descend(loss, points, shares, curvature)


def _shrink(pulls: Floats, curvature: float) -> Floats:
    """For each row p, the x in the unit ball that minimises curvature/2·‖x‖² − ⟨p, x⟩."""
    lengths = row_norms(pulls)
    # Points that cancel leave rounding error, whose direction must not become a model.
    return np.divide(
        pulls, np.maximum(lengths, curvature), out=np.zeros_like(pulls), where=lengths > 1e-12
    )


def _descend(loss: Loss, points: Floats, shares: Floats, curvature: float) -> Floats:
    """Proximal gradient steps, whose length is cut whenever a step meets more curvature."""
    models, margins = np.zeros((len(shares), points.shape[1])), np.zeros_like(shares)
    stiffness = 0.0
    for _ in range(_MAX_STEPS):
        pulls = (shares * loss.pulls(margins)) @ points
        moved = _shrink(pulls + stiffness * models, curvature + stiffness)
        lengths = row_norms(moved - models)[:, 0]
        if lengths.max() <= _TOLERANCE * row_norms(moved).max():
            return moved
        moved_margins = moved @ points.T
        bends = np.vecdot(shares, (moved_margins - margins) ** 2)
        met = loss.smoothness * float((bends / np.maximum(lengths, _TOLERANCE) ** 2).max())
        if met > stiffness:
            stiffness = 1.2 * met
        else:
            models, margins = moved, moved_margins
    return models


def projected_sgd(
    loss: Loss, points: Floats, members: Members, epochs: int, step_size: float | None
) -> Floats:
    """The mean iterate of SGD from 0, over the pairs in order.

    The default step is 1/(κt) for a strongly convex loss, and otherwise 1/(slope·√steps).
    """
    steps = epochs * members.shape[1]
    models = np.zeros((len(members), points.shape[1]))
    total = np.zeros_like(models)
    for t in range(steps):
        default = 1 / (loss.curvature * (t + 1) or loss.slope * math.sqrt(steps))
        step = step_size or default
        batch = points[members[:, t % members.shape[1]]]
        batch *= step * loss.pulls(np.vecdot(models, batch))[:, None]
        if loss.curvature:
            models *= 1 - step * loss.curvature
        models += batch
        models /= np.maximum(row_norms(models), 1)
        total += models
    return np.asarray(total / steps)
