"""The bound from several runs' logs, or the worst case from one run's."""

import math
from dataclasses import replace

import numpy as np

from genbound.bounds.premises.verdicts import extent, loss_bound_warnings, summarize
from genbound.bounds.theory.information import EXPECTED_GAP, capped, root_rate
from genbound.bounds.theory.inputs import BOUNDED_LOSS, IID
from genbound.bounds.theory.langevin import BOUNDED_GRADIENT, GAUSSIAN_NOISE, PLAIN_STEPS
from genbound.errors import InvalidInput
from genbound.numerics import round_up
from genbound.numerics.monte_carlo import estimate
from genbound.operations.catalogue import find_bound
from genbound.operations.formula import AlternativeValue, BoundValues, Premise
from genbound.operations.operation import Progress
from genbound.privacy.gap_bound import information_bound, spread_bound
from genbound.privacy.sgld_audit.schema import (
    LARGEST,
    SOURCE,
    ExposedPair,
    SgldAuditRequest,
    SgldAuditResult,
)
from genbound.privacy.sgld_audit.visits import VisitTotals, read_log
from genbound.reports.quoting import quote
from genbound.results import Series

_LISTED_PAIRS = 10
_NOISY = Premise("noisy-steps", "Every step adds noise.")
_SEVERAL = Premise("several-runs", "There are two runs or more, or the gradients are clipped.")
ASSUMED = (
    IID,
    BOUNDED_LOSS,
    GAUSSIAN_NOISE,
    Premise(
        "independent-runs",
        "Each run has its own masks and noise. Runs on one supersample bound only its gap.",
    ),
    Premise("complete-log", "Every visit to a pair is logged, and no batch holds a pair twice."),
    Premise(
        "fixed-schedule",
        "The start, the batches, the steps, the noise and the stopping time ignore the data, and "
        "no example's gradient depends on the others in its batch.",
    ),
)


def report(request: SgldAuditRequest, progress: Progress) -> SgldAuditResult:
    """Bound the expected gap from the log of noisy training."""
    theorem = _theorem(request)
    if not theorem.applies:
        return _without_bound(theorem)
    ledger = read_log(request, progress)
    runs, warnings = len(ledger.visits), _warnings(request, ledger)
    if runs == 1:
        return _from_one_run(request, ledger, theorem, warnings)
    found = _estimated(request, ledger, theorem).bound(SOURCE)
    return SgldAuditResult(
        summary=summarize(f"{found.summary}\nIt comes from {runs:,} runs.", warnings),
        warnings=warnings,
        bound=found,
        runs=runs,
        information=estimate(ledger.information),
        most_exposed=[
            ExposedPair(pair=ledger.pairs[index], information=ledger.by_pair[index] / runs)
            for index in np.argsort(-ledger.by_pair, kind="stable")[:_LISTED_PAIRS]
        ],
        curve=_curve(request, ledger),
    )


def _theorem(request: SgldAuditRequest) -> BoundValues:
    """The bound's conditions, without its value."""
    noise = request.noise or request.noise_multiplier
    assert noise is not None
    plain = PLAIN_STEPS.check(
        request.optimizer in ("sgld", "sgd") and request.momentum == 0,
        "Train without momentum or adaptive steps, or use `supersample-audit`, which covers any "
        "optimizer.",
    )
    noisy = _NOISY.check(
        extent(noise)[0] >= 1 / LARGEST, "Add noise at every step, or use `supersample-audit`."
    )
    return BoundValues(
        value=math.nan,
        quantity=EXPECTED_GAP,
        trivial=request.largest_loss,
        checks=[plain, noisy],
        assumed=ASSUMED,
    )


def _without_bound(theorem: BoundValues, runs: int | None = None) -> SgldAuditResult:
    missing = theorem.bound(SOURCE)
    return SgldAuditResult(summary=missing.summary, warnings=[], bound=missing, runs=runs)


def _from_one_run(
    request: SgldAuditRequest, ledger: VisitTotals, theorem: BoundValues, warnings: list[str]
) -> SgldAuditResult:
    """The expectation over runs lies inside the root, so one run's own gradients bound nothing."""
    if request.gradient_bound is None:
        several = _SEVERAL.check(
            False, "Log more runs, or give `gradient_bound` for the worst case."
        )
        return _without_bound(replace(theorem, checks=[*theorem.checks, several]), runs=1)
    separation = ledger.worst_separation
    # A pair's visits compose to a single step of this separation.
    one_step = {"epochs": 1, "batch_size": 1, "noise": 2.0, "gradient_bound": 1.0}
    composed = find_bound("sgld").figures(
        **one_step, step_size=separation, loss_bound=request.largest_loss
    )
    worst = replace(
        theorem,
        value=_worst_case(request, ledger),
        terms={"information": capped(ledger.worst_information), "separation": separation},
        assumed=[*ASSUMED, BOUNDED_GRADIENT],
        alternatives=composed.alternatives,
    )
    verdict = (
        f"One run gives only the worst case: with this schedule the expected gap is at most "
        f"{quote(worst.value)}.\nLog more runs for a bound that uses the gradients."
    )
    return SgldAuditResult(
        summary=summarize(verdict, warnings), warnings=warnings, bound=worst.bound(SOURCE), runs=1
    )


def _worst_case(request: SgldAuditRequest, ledger: VisitTotals) -> float:
    return float(round_up(request.largest_loss * root_rate(capped(ledger.worst_information))))


def _estimated(request: SgldAuditRequest, ledger: VisitTotals, theorem: BoundValues) -> BoundValues:
    nats, scale = ledger.information, request.largest_loss
    published = found = information_bound(nats, request.delta)
    terms = {"information": nats.mean()}
    if request.losses is not None:
        spread = _loss_spread(request, request.losses.dense(), len(nats))
        found = spread_bound(nats, spread, request.n, request.delta)
        terms["loss_spread"] = spread.mean() * scale**2
    assert found.interval is not None
    assert found.standard_error is not None
    return replace(
        theorem,
        estimated=True,
        value=found.value * scale,
        published=published.value * scale,
        standard_error=found.standard_error * scale,
        interval=[end * scale for end in found.interval],
        terms=terms,
        alternatives=_alternatives(request, ledger),
        source=f"{SOURCE} with Corollary 1" if request.losses else None,
    )


def _loss_spread(request: SgldAuditRequest, losses: np.ndarray, runs: int) -> np.ndarray:
    if len(losses) != runs:
        raise InvalidInput(
            "losses", f"has {len(losses):,} runs, but the log has {runs:,}", code="wrong_shape"
        )
    spread: np.ndarray = np.square(np.diff(losses) / request.largest_loss).mean(axis=(1, 2))
    return spread


def _alternatives(request: SgldAuditRequest, ledger: VisitTotals) -> list[AlternativeValue]:
    found = []
    if request.gradient_bound is not None:
        note = "Certified for the first run's schedule, whatever the gradients."
        found.append(AlternativeValue("sgld", _worst_case(request, ledger), note))
    if ledger.visited.min() < request.n:
        diluted = information_bound(ledger.revealed[:, -1] / request.n, 0.5, request.largest_loss)
        note = "Theorem 10 over all n pairs: right if the pairs not logged were never trained on."
        found.append(AlternativeValue("all-pairs", diluted.value, note))
    return found


def _curve(request: SgldAuditRequest, ledger: VisitTotals) -> Series:
    steps = [
        information_bound(nats / ledger.visited, request.delta, request.largest_loss)
        for nats in ledger.revealed.T
    ]
    return Series.bounded("Theorem 10", [(i + 1) / len(steps) for i in range(len(steps))], steps)


def _warnings(request: SgldAuditRequest, ledger: VisitTotals) -> list[str]:
    warnings = []
    if ledger.visited.min() < 0.9 * request.n:
        warnings.append(
            f"a run visits only {ledger.visited.min():,} of the {request.n:,} pairs. The others "
            "are taken to reveal as much, not nothing."
        )
    if ledger.visits.min() < 0.8 * ledger.visits.max() - 10:
        warnings.append(
            f"one run has {ledger.visits.min():,} visits and another {ledger.visits.max():,}. A "
            "log that is cut short makes the bound too small."
        )
    greatest = extent(request.gradient_differences)[1]
    if greatest == 0 or greatest < (request.gradient_bound or 0) / 8:
        warnings.append(
            "every gradient difference is tiny. If they come from a loss averaged over the batch, "
            "the bound is too small: multiply them by the batch size."
        )
    if request.losses is not None:
        warnings += loss_bound_warnings(request.losses, request.loss_bound)
    return warnings
