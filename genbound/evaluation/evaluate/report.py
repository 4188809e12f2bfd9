"""Runs an evaluation: reads the table, judges the claims, and lists the intervals."""

import math

from genbound.evaluation.evaluate.doubts import weights_warning
from genbound.evaluation.evaluate.intervals import IntervalTable
from genbound.evaluation.evaluate.measured import measured_figures
from genbound.evaluation.evaluate.quantities import premises
from genbound.evaluation.evaluate.reading import read
from genbound.evaluation.evaluate.request import EvaluateRequest
from genbound.evaluation.evaluate.result import EvaluateResult
from genbound.evaluation.evaluate.summary import describe, surprises
from genbound.evaluation.evaluate.verdicts import Gate
from genbound.operations.operation import Progress


def evaluate(request: EvaluateRequest, progress: Progress) -> EvaluateResult:
    """The answer to a request that `check` has accepted."""
    table = read(request)
    gate = Gate(table)
    claims = [gate.answer(claim, f"claims.{place}") for place, claim in enumerate(request.claims)]
    listing = IntervalTable(table)
    suspects = list(gate.suspects(listing.evidence()))
    doubt = suspects[0].sentence if suspects else None
    metrics = list(
        listing.intervals(progress, lambda of: any(gate.bears_on(each, of) for each in suspects))
    )
    warnings = [*table.warnings, *surprises(table, metrics), *listing.warnings()]
    warnings += [weights_warning(gate.weights[0])] if gate.weights else []
    assumed = premises(table, listing.measures, uses_all_parts=True)
    return EvaluateResult(
        summary=describe(table, claims, metrics, doubt, warnings),
        warnings=warnings,
        passed=all(claim.verdict == "holds" for claim in claims) if claims else None,
        claims=claims,
        metrics=metrics,
        measured=measured_figures(table.rows),
        confidence=min(1 - request.delta, math.nextafter(1, 0)),
        task=table.task,
        n=table.rows.size,
        clusters=table.rows.cluster_count,
        conditions=[premise.condition for premise in assumed],
    )
