"""From the trials' measurements to bounds and rates.

Theorem 1 and Corollary 1 have an expectation outside their root. Here each term is averaged over
the trials first, which by Cauchy–Schwarz errs upward and needs only unbiased terms.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from genbound.bounds.theory.information import EXPECTED_GAP
from genbound.bounds.theory.inputs import CMI_PAPER
from genbound.bounds.theory.scheme import scheme_cmi
from genbound.numerics.monte_carlo import estimate, interval, join, linearised
from genbound.numerics.notation import LN2, Floats
from genbound.operations.catalogue import bound
from genbound.operations.formula import BoundValues
from genbound.operations.operation import Part
from genbound.papers.convex_simulation.information import (
    decoding_floor,
    max_entropy_information,
)
from genbound.papers.convex_simulation.schema import (
    BOUND_LABELS,
    CompressedInformation,
    ConvexSimulationRequest,
    ConvexSimulationResult,
    Point,
    RawInformation,
)
from genbound.reports.quoting import quote
from genbound.results import Bound, Estimate

_CLOSED_FORM_FIELDS = {"problem", "lipschitz", "radius", "subspace", "clip", "noise"}


def report(request: ConvexSimulationRequest, parts: Sequence[Part]) -> ConvexSimulationResult:
    """Average the trials, and set the measured gap beside each bound."""
    tables = join(parts)
    points = [
        _Measurements(request, n, {name: table[:, i] for name, table in tables.items()}).point()
        for i, n in enumerate(request.sizes)
    ]
    rates = {"gap": fitted_rate(request.sizes, [point.gap for point in points])}
    for name in BOUND_LABELS:
        rates[name] = fitted_rate(request.sizes, [_figure(getattr(p, name)) for p in points])
    return ConvexSimulationResult(summary=_summary(points[-1], rates), points=points, rates=rates)


class _Measurements:
    """The trials at one sample size. Each array holds one figure a trial, in units of L·R."""

    def __init__(self, request: ConvexSimulationRequest, n: int, trials: Part) -> None:
        self.request, self.n, self.trials = request, n, trials
        self.scheme, self.listed = request.scheme_at(n), request.enumerates(n)
        self.distortion = trials["gap"] - trials["compressed_gap"]
        self.ceiling = scheme_cmi(n, self.scheme.subspace, self.scheme.clip, self.scheme.noise)
        self.max_entropy = linearised(
            partial(max_entropy_information, scheme=self.scheme), trials["variance"]
        )
        ceiling = np.full(request.trials, self.ceiling)
        # Enumeration is unbiased. The others err upward, as Σ I(Ŵ; Jᵢ) ≤ I(Ŵ; J) does.
        self.cmi = trials["cmi"] if self.listed else min(self.max_entropy, ceiling, key=np.mean)
        self.pair_cmi = trials["pair_cmi"]
        if not self.listed:
            self.pair_cmi = min(self.pair_cmi, self.cmi / n, key=np.mean)

    def point(self) -> Point:
        request, n, trials, scale = self.request, self.n, self.trials, self.request.scale
        floor = linearised(partial(decoding_floor, n), trials["decoding_error"])
        return Point(
            n=n,
            dimension=request.dimension_at(n),
            subspace=self.scheme.subspace,
            gap=estimate(scale * trials["gap"]),
            compressed_gap=estimate(scale * trials["compressed_gap"]),
            distortion=estimate(scale * self.distortion),
            loss_spread=estimate(scale**2 * trials["loss_spread"]),
            raw_cmi=RawInformation(
                floor=estimate(floor), enumerated=self._enumerated("raw_cmi"), ceiling=n * LN2
            ),
            compressed_cmi=CompressedInformation(
                enumerated=self._enumerated("cmi"),
                max_entropy=estimate(self.max_entropy),
                ceiling=self.ceiling,
                per_sample=estimate(self.pair_cmi),
                per_sample_conditioned=estimate(trials["conditioned_pair_cmi"]),
            ),
            classical=self._classical(),
            theorem_1=self._projected(n, self.cmi, "Theorem 1"),
            corollary_1=self._projected(1, self.pair_cmi, "Corollary 1, eq. 22"),
            corollary_1_conditioned=self._projected(
                1, trials["conditioned_pair_cmi"], "Corollary 1, eq. 23"
            ),
            closed_form=bound(
                "projected-cmi",
                n=n,
                **request.model_dump(include=_CLOSED_FORM_FIELDS),
            ),
        )

    def _enumerated(self, name: str) -> Estimate | None:
        return estimate(self.trials[name]) if self.listed else None

    def _classical(self) -> Bound:
        """Eq. 6. A term in ‖w‖ alone is no part of the gap, so it is no part of L."""
        request = self.request
        loss = {"lipschitz": request.lipschitz * request.loss.slope, "radius": request.radius}
        if request.link == "sigmoid":
            # It is not convex, but eq. 5 gives the same figure for a loss of this range.
            loss = {"loss_bound": 2 * request.scale}
        at = partial(bound, "cmi", n=self.n, **loss)
        if not self.listed:
            return at(cmi=self.n * LN2)
        cmi = self.trials["raw_cmi"]
        samples = linearised(lambda mean: at(cmi=mean).number(), cmi)
        return self._estimated(samples, {"cmi": float(cmi.mean())}, "eq. 6")

    def _projected(self, pairs: int, cmi: Floats, source: str) -> Bound:
        """Theorem 1 for what is revealed of `pairs` pairs; Corollary 1 is its form for one."""

        def root(spread: float, nats: float) -> float:
            return bound("cmi", n=pairs, cmi=nats, loss_spread=spread).number()

        spread, scale = self.trials["loss_spread"], self.request.scale
        terms = {
            "loss_spread": scale**2 * float(spread.mean()),
            "cmi": float(cmi.mean()),
            "distortion": scale * float(self.distortion.mean()),
        }
        samples = scale * (linearised(root, spread, cmi) + self.distortion)
        return self._estimated(samples, terms, source)

    def _estimated(self, samples: Floats, terms: dict[str, float], source: str) -> Bound:
        figure, ends = estimate(samples), interval(samples, self.request.delta)
        # No loss differs between two points by more than 2·L·R times its slope.
        trivial = 2 * self.request.scale * self.request.loss.slope
        return BoundValues(
            estimated=True,
            value=max(figure.mean, 0.0),
            quantity=EXPECTED_GAP,
            trivial=trivial,
            standard_error=figure.standard_error,
            interval=ends and [max(end, 0.0) for end in ends],
            terms=terms,
        ).bound(f"{CMI_PAPER}, {source}")


def _figure(found: Bound) -> Estimate:
    error = found.standard_error if found.status == "estimated" else 0.0
    return Estimate(mean=found.number(), standard_error=error)


def fitted_rate(sizes: Sequence[int], figures: Sequence[Estimate]) -> Estimate | None:
    """The slope on log scales. Its error is the trials' alone, not the power law's misfit."""
    means = np.array([figure.mean for figure in figures])
    if len(sizes) < 2 or means.min() <= 0:
        return None
    offsets = np.log(sizes) - np.log(sizes).mean()
    weights = offsets / (offsets @ offsets)
    errors = [each.standard_error for each in figures if each.standard_error is not None]
    error = math.hypot(*(weights * errors / means)) if len(errors) == len(sizes) else None
    return Estimate(mean=float(weights @ np.log(means / means[0])), standard_error=error)


def _summary(last: Point, rates: dict[str, Estimate | None]) -> str:
    def shown(name: str, value: float) -> str:
        rate = rates[name]
        figure = f"{value:.3g}" if name == "gap" else quote(value, digits=3)
        return figure + (f" (as n^{round(rate.mean, 2) + 0:.2f})" if rate else "")

    known = last.raw_cmi.enumerated or last.raw_cmi.floor
    direct = next(each for each in last.closed_form.alternatives if each.name == "direct")
    sentences = [
        f"At n = {last.n} the true gap is {shown('gap', last.gap.mean)}.",
        f"The classical CMI bound is {shown('classical', last.classical.number())}: the model is "
        f"measured to reveal {known.mean / last.raw_cmi.ceiling:.0%} of the bits of J.",
        f"Theorem 1 is estimated at {shown('theorem_1', last.theorem_1.number())}, and its closed "
        f"form is {shown('closed_form', last.closed_form.number())}.",
        f"The direct bound, which uses no CMI, is {quote(direct.value, digits=3)}.",
    ]
    if known is last.raw_cmi.floor and known.mean < 0.9 * last.raw_cmi.ceiling:
        sentences.append(
            "That share is only a lower limit; the classical bound assumes all of them."
        )
    return " ".join(sentences)
