"""The Pick-to-Learn loop (Paccagnan, Campi and Garatti 2023), around any learner.

The theorem needs that dropping rows that were not kept, or shuffling the rows, changes nothing.
So every choice here ranks or filters rows by a figure of the row itself and of the rows kept so
far. Nothing may count, average or take a quantile of the others.
docs/derivations/pick-to-learn.md has the argument.
"""

import hashlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from genbound.data.arrays import Array
from genbound.data.classes import class_margins
from genbound.numerics.notation import Floats, Indices
from genbound.sparse.training.settings import block_rows

ModelT = TypeVar("ModelT", covariant=True)

_FIRST_ROUND = 8
# A round multiplies the rows kept by this much, unless it runs out of mistakes first.
_GROWTH, _NOISY_GROWTH = 1.2, 1.3
# Enough for any limit on the rows kept: 8·1.3³¹ is above 20,000.
NOISY_ROUNDS = 32
_NOISY_BATCH_SHARE = 0.05


class Learner(Protocol[ModelT]):
    """What it has learned depends on the rows it was given and their order, and on nothing else."""

    # A batch adds this share to the rows kept, and at least one.
    batch_share: float
    # A row with a wider margin is not looked at again until the round ends.
    watched_margin: float

    def learn(self, rows: Indices, margins: Floats) -> None:
        """Train on these rows, which had these margins, and on all the earlier ones."""

    def margins(self, rows: Indices) -> Floats:
        """Above 0 only where the model is right; −∞ for a class that it has not seen."""

    def model(self) -> ModelT:
        """The model as it is now. Later training must not change it."""


@dataclass(frozen=True, eq=False)
class Stop(Generic[ModelT]):
    """The state after a round: the rows trained on, and the others that are misclassified."""

    picked: Indices
    wrong: Indices
    model: ModelT

    @property
    def kept(self) -> int:
        return len(self.picked) + len(self.wrong)


def content_tags(contents: Iterable[bytes], labels: NDArray[Any]) -> NDArray[np.uint64]:
    """A hash of each row and its label. It breaks ties, which a row's position must never do."""
    hashes = (
        hashlib.sha256(content + str(label).encode()).digest()[:8]
        for content, label in zip(contents, labels.tolist(), strict=True)
    )
    return np.frombuffer(b"".join(hashes), "<u8")


def row_contents(samples: Array) -> Iterator[bytes]:
    """The same bytes for the same numbers, whatever their type or layout."""
    step = block_rows(samples.shape[1])
    for start in range(0, samples.shape[0], step):
        # Adding zero turns −0 into 0.
        yield from (row.tobytes() for row in samples.rows(slice(start, start + step)) + 0.0)


def signed_margins(scores: Floats, classes: Indices, noisy: bool) -> Floats:
    """Above 0 where a row's own class leads. One score stands for the second of two classes.

    With `noisy`, a mistake's size is the lead of the best class over the next, whatever the row's
    label: otherwise wrong labels would be picked wherever all scores are low.
    """
    scores = np.c_[np.zeros(len(scores)), scores] if scores.shape[1:] in ((), (1,)) else scores
    margins = class_margins(scores, classes)
    if noisy:
        margins = np.sign(margins) * class_margins(scores, scores.argmax(axis=1))
    # Digits further down may be rounding, which must not rank rows.
    return margins.round(9)


def rounds(
    learner: Learner[ModelT], tags: NDArray[np.uint64], limit: int, *, noisy: bool
) -> Iterator[Stop[ModelT]]:
    """Pick rows until no other row is misclassified, or `limit` are kept.

    The worst mistakes are picked first. Those are the wrong labels, if there are any, so with
    `noisy` the rows nearest the boundary are picked instead, right or wrong.
    """
    growth = _NOISY_GROWTH if noisy else _GROWTH
    batch_share = max(learner.batch_share, _NOISY_BATCH_SHARE if noisy else 0.0)
    picked: list[int] = []
    others = np.argsort(tags, kind="stable")
    margins = np.full(len(others), -np.inf)
    while len(picked) < limit and (margins <= 0).any():
        goal = min(limit, max(_FIRST_ROUND, math.ceil(growth * len(picked))))
        watched = margins <= (np.inf if noisy else learner.watched_margin)
        pool, margins = others[watched], margins[watched]
        while len(picked) < goal:
            size = min(max(1, int(batch_share * len(picked))), goal - len(picked))
            chosen = _nearest(margins, size) if noisy else _worst(margins, size)
            if not len(chosen):
                break
            learner.learn(pool[chosen], margins[chosen])
            picked += pool[chosen].tolist()
            pool = np.delete(pool, chosen)
            margins = learner.margins(pool) if len(pool) and len(picked) < goal else np.empty(0)
        others = others[~np.isin(others, picked)]
        margins = learner.margins(others) if len(others) else np.empty(0)
        yield Stop(np.array(picked), others[margins <= 0], learner.model())


def _worst(margins: Floats, size: int) -> Indices:
    """The rows come in the order of their tags, so a stable sort breaks ties by content."""
    wrong = np.flatnonzero(margins <= 0)
    return wrong[np.argsort(margins[wrong], kind="stable")[:size]]


def _nearest(margins: Floats, size: int) -> Indices:
    """A class that has not been seen comes first of all."""
    distances = np.where(margins == -np.inf, -1.0, np.abs(margins))
    return np.argsort(distances, kind="stable")[:size]
