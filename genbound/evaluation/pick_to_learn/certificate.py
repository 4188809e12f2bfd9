"""Runs Pick-to-Learn, chooses where to stop, and pays for that choice."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic

import numpy as np
from numpy.typing import NDArray

from genbound.bounds.premises.copies import Repeats
from genbound.bounds.theory.inputs import IID, surprisal
from genbound.evaluation.pick_to_learn.rounds import NOISY_ROUNDS, Learner, ModelT, Stop, rounds
from genbound.evaluation.pick_to_learn.schema import PickingCurve, PickingSettings
from genbound.numerics import compression_risk, round_up
from genbound.numerics.notation import Indices
from genbound.operations.catalogue import find_bound
from genbound.operations.formula import BoundValues, Premise
from genbound.operations.operation import Progress
from genbound.reports.quoting import quote_confidence, quote_percent
from genbound.results import Bound

# How δ is shared, unless the labels were declared noisy: a run that ends gets most of it, and
# each round of one that is cut short, in either order of picking, an equal part of the rest.
_FINISHED_SHARE = 0.9
_MAX_ROUNDS = 200
_EARLY_SHARE = (1 - _FINISHED_SHARE) / (_MAX_ROUNDS + NOISY_ROUNDS)

_FIXED_SETTINGS = Premise(
    "fixed-in-advance",
    "The settings, and any features or preprocessing of yours, were fixed without seeing these "
    "rows, or are among the `candidates`.",
)


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The training rows, as the certificate counts them."""

    tags: NDArray[np.uint64]
    # Each row's class, from 0.
    classes: Indices
    repeats: Repeats
    # Rows with a missing cell, which are not among the others.
    incomplete: int = 0

    @property
    def size(self) -> int:
        return len(self.tags) + self.incomplete

    def counted(self, kept: int) -> int:
        """k: a copy or an incomplete row costs as much as a kept one."""
        return min(self.size, kept + int(self.repeats.charged.sum()) + self.incomplete)


@dataclass(frozen=True, eq=False)
class Certified(Generic[ModelT]):
    """A point to stop at, with the share of δ that it was given beforehand."""

    stop: Stop[ModelT]
    share: float
    sample: TrainingSet
    settings: PickingSettings
    # Of the run that it is a point of.
    curve: PickingCurve

    @property
    def value(self) -> float:
        paid = round_up(
            surprisal(self.settings.delta, self.settings.candidates) - math.log(self.share)
        )
        return float(compression_risk(self.sample.counted(self.stop.kept), self.sample.size, paid))

    @property
    def kept_rows(self) -> Indices:
        return np.sort(np.r_[self.stop.picked, self.stop.wrong])

    def answer(self, *assumed: Premise) -> dict[str, Any]:
        """The fields of a `PickingResult`, but for `kept_rows`."""
        certificate = self._bound(assumed)
        return {
            "summary": "\n".join(self._sentences(certificate)),
            "certificate": certificate,
            "trained_on": len(self.stop.picked),
            "stopped_early": len(self.stop.wrong) > 0,
            "curve": self.curve,
        }

    def _bound(self, assumed: tuple[Premise, ...]) -> Bound:
        sample = self.sample
        constant_error = 1 - np.bincount(sample.classes).max() / sample.size
        return BoundValues(
            value=self.value,
            quantity="risk of this model: its chance of misclassifying a new row",
            trivial=constant_error,
            delta=self.settings.delta,
            terms={
                "n": sample.size,
                "kept": sample.counted(self.stop.kept),
                "trained_on": len(self.stop.picked),
                "still_wrong": len(self.stop.wrong),
                "repeats": sample.repeats.count,
                "incomplete": sample.incomplete,
                "share_of_delta": self.share / self.settings.candidates,
                "commonest_class_error": constant_error,
            },
            assumed=[IID, sample.repeats.premise, _FIXED_SETTINGS, *assumed],
        ).bound(find_bound("pick-to-learn").source)

    def _sentences(self, certificate: Bound) -> list[str]:
        sample, picked, wrong = self.sample, len(self.stop.picked), len(self.stop.wrong)
        others = f"stopped early, wrong on {wrong:,} others" if wrong else "is right on the others"
        sentences = [
            f"With {quote_confidence(certificate.confidence or 0.0)} confidence, the model's error "
            f"on new rows is at most {quote_percent(certificate.number())}.",
            f"It was trained on {picked:,} of the {len(sample.tags):,} rows, and {others}.",
            *sample.repeats.sentences("training rows"),
        ]
        if sample.incomplete:
            sentences.append(f"{sample.incomplete:,} rows with a missing cell count as errors.")
        if certificate.vacuous:
            sentences.append("That is vacuous: always giving the commonest class does as well.")
        if picked > 0.15 * sample.size and not (wrong or self.settings.noisy_labels):
            sentences.append(
                "If labels are often wrong or the classes overlap, `noisy_labels` does better; "
                "count both tries in `candidates`."
            )
        return [*sentences, "The model contains its kept rows, so it is not private."]


def pick_to_learn(
    new_learner: Callable[[bool], Learner[ModelT]],
    sample: TrainingSet,
    settings: PickingSettings,
    limit: int,
    progress: Progress,
) -> Certified[ModelT]:
    """`new_learner` is told whether to expect noisy labels."""
    done = 0.0

    def run(noisy: bool, share: float) -> Certified[ModelT]:
        nonlocal done
        curve, best = PickingCurve(trained_on=[], wrong=[], upper=[]), None
        stops = rounds(new_learner(noisy), sample.tags, limit, noisy=noisy)
        for stop in islice(stops, NOISY_ROUNDS if noisy else _MAX_ROUNDS):
            finished = not (noisy or len(stop.wrong))
            found = Certified(stop, _FINISHED_SHARE if finished else share, sample, settings, curve)
            curve.trained_on.append(len(stop.picked))
            curve.wrong.append(len(stop.wrong))
            curve.upper.append(found.value)
            # A run that ends is always the answer, so that its kept rows alone give it again.
            if finished or best is None or stop.kept < best.stop.kept:
                best = found
            done = max(done, len(stop.picked) / min(limit, stop.kept))
            progress(done)
            if _is_past_its_best(stop, best.stop) if noisy else _is_hopeless(stop, limit):
                break
        assert best is not None
        return best

    if settings.noisy_labels:
        return run(noisy=True, share=1 / NOISY_ROUNDS)
    first = run(noisy=False, share=_EARLY_SHARE)
    if not len(first.stop.wrong):
        return first
    return min(first, run(noisy=True, share=_EARLY_SHARE), key=lambda each: each.stop.kept)


def _is_past_its_best(stop: Stop[Any], best: Stop[Any]) -> bool:
    """Whether later rounds cannot keep fewer rows, or several in a row have failed to."""
    return len(stop.picked) >= min(best.kept, max(200, 4 * len(best.picked)))


def _is_hopeless(stop: Stop[Any], limit: int) -> bool:
    """Whether a run is too far from its end to reach it. Late picks mend few rows each.

    Dropping rows only lowers the count, so it never makes a run that ends give up.
    """
    return len(stop.picked) >= 1000 and len(stop.wrong) > 4 * (limit - len(stop.picked))
