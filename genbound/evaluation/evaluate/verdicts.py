"""Gives each claim its verdict, and withholds one that rests on a guess about the table.

The guesses are that no unused column ties rows into clusters, that each cluster counts once rather
than each row, and that an unused column of weights can be ignored. A verdict *stands* if it is the
same when the table is read the other way. If not, it becomes "undecided", and a *doubt* is the
sentence that says why.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from genbound.bounds.premises.tied_rows import Suspect
from genbound.data.frames import listed, quoted
from genbound.errors import InvalidInput
from genbound.evaluation.dependence import DependenceGuard
from genbound.evaluation.evaluate.claims import Claim
from genbound.evaluation.evaluate.doubts import unused_weights
from genbound.evaluation.evaluate.metrics import Evidence, averaged_classes, measure_of
from genbound.evaluation.evaluate.quantities import Quantity, premises, quantity_of
from genbound.evaluation.evaluate.reading import ScoredTable
from genbound.evaluation.evaluate.result import ClaimAnswer, Verdict
from genbound.evaluation.evaluate.rows import Key, ScoredRows
from genbound.evaluation.evaluate.summary import describe_claim
from genbound.evaluation.measures import OPPOSITE, Measure, about, furthest, meets
from genbound.operations.formula import BoundValues, Check, Premise, finite_or_none

_FIXED_CLAIMS = Premise("fixed-claims", "The claims were chosen before these rows were scored.")
_MEASURED = Premise("eligible-rows", "Some row counts towards the metric, in each of its parts.")
_EVERY_GROUP = Premise("every-group", "The metric can be measured in every group.")
_ENOUGH_ROWS = Premise("enough-rows", "There are enough rows for an upper limit on the quantile.")
# Rows are repeated in proportion to their weights, to about this many in all.
_WEIGHTED_ROWS = 200_000


def interval(measure: Measure, delta: float, *others: Measure) -> dict[str, float | None]:
    """The estimate and both limits, widened to those of `others`. Each has its own `delta`."""
    if measure.estimate is None:
        return {"estimate": None, "low": None, "high": None}
    low, high = (_widest([measure, *others], side, delta) for side in ("lower", "upper"))
    return {"estimate": measure.estimate, "low": low, "high": finite_or_none(high)}


def _widest(measures: list[Measure], side: Any, delta: float) -> float:
    return furthest((measure.limit(side, delta) for measure in measures), side)


def _counted_per_row(rows: ScoredRows) -> ScoredRows:
    """The same clusters, with each row counted once and none larger than the largest seen."""
    return rows.clustered(rows.clusters, int(np.bincount(rows["clusters"]).max()))


def _estimate(quantity: Quantity, rows: ScoredRows) -> float | None:
    try:
        return quantity.for_one_look(rows).estimate
    except InvalidInput:
        return None


class Gate:
    """Judges claims on one table.

    δ is divided among the candidate models, but not among the claims: the gate needs every claim
    to hold, so it passes wrongly no more often than any one false claim does.
    """

    def __init__(self, table: ScoredTable) -> None:
        self.table, self.request, self.rows = table, table.request, table.rows
        self.delta = self.request.delta / self.request.candidates
        self.weights = None if self.request.ignore_weights else unused_weights(table.columns)
        # Groups may be sources, as videos are, unless the request lists all that there can be.
        is_open = table.groups is not None and self.request.groups is None
        self.open_group = table.columns.infos("group")[0].name if is_open else None
        self._guard = DependenceGuard(
            table.columns, declared=self.request.independent_rows, search_group=is_open
        )

    def answer(self, claim: Claim, field: str = "claims.0") -> ClaimAnswer:
        """The claim with its verdict, its limits, and what would decide it if nothing does."""
        quantity = quantity_of(claim, self.table, field)
        measure = quantity.measure(self.rows)
        claim.check_target(*measure.possible, field)
        verdict = self._verdict(measure, claim)
        doubt, clustered_measures = self._doubt_independence(quantity, claim, verdict)
        if doubt is None and verdict != "undecided":
            doubt = self._doubt_counting(quantity, claim, verdict)
            doubt = doubt or self._doubt_gaps(quantity, claim, verdict)
        uses_all_parts = quantity.covers(self.table) is not None
        assumed = premises(self.table, {quantity: measure}, uses_all_parts=uses_all_parts)
        limit = _widest([measure, *clustered_measures], claim.side, self.delta)
        bound = BoundValues(
            value=limit,
            quantity=quantity.words(self.table),
            trivial=measure.possible.end(claim.side),
            direction=claim.side,
            delta=self.request.delta,
            terms={"n": measure.count},
            checks=list(self._checks(quantity, measure, limit, verdict)),
            estimated=doubt is not None,
            assumed=[*assumed, _FIXED_CLAIMS],
        ).bound(measure.source)
        subject = quantity.subject(self.table)
        # A class or a group keeps the spelling that the claim gave it.
        subject |= {name: value for name, value in claim if value is not None and name != "metric"}
        answer = ClaimAnswer(
            **subject,
            **interval(measure, self.delta, *clustered_measures),
            **(self._plan(quantity, claim) if verdict == "undecided" and not doubt else {}),
            verdict="undecided" if doubt else verdict,
            bound=bound,
            worst_group=self._deciding_group(quantity, claim, verdict),
            covers=quantity.covers(self.table),
        )
        return answer.model_copy(update={"summary": describe_claim(self.table, answer, doubt)})

    def suspects(self, evidence: Evidence) -> Iterator[Suspect]:
        """Each unused column that seems to tie together the rows of `evidence`, once."""
        seen = set()
        for outcomes, counted in evidence if self._guard.has_candidates else ():
            for suspect in self._guard.suspects(outcomes, counted):
                if suspect.column not in seen:
                    seen.add(suspect.column)
                    yield suspect

    def bears_on(self, suspect: Suspect, quantity: Quantity) -> bool:
        """Whether the ties matter. Those of a group do not, to a figure within each group."""
        return quantity.is_overall or suspect.column != self.open_group

    def _verdict(self, measure: Measure, claim: Claim, shift: float = 0.0) -> Verdict:
        """The verdict, were the measure's limits moved by `shift`."""
        side, target = claim.side, claim.target - shift
        if measure.estimate is None:
            return "undecided"
        if meets(measure.limit(side, self.delta), side, target):
            return "holds"
        is_possible = meets(measure.limit(OPPOSITE[side], self.delta), side, target)
        return "undecided" if is_possible else "fails"

    def _doubt_independence(
        self, quantity: Quantity, claim: Claim, verdict: Verdict
    ) -> tuple[str | None, list[Measure]]:
        """Why the verdict is withheld, if a column as `cluster` would change it.

        If none would, the measures with those clusters: the claim's limits must cover them too.
        """
        measures = []
        for suspect in self.suspects(quantity.evidence(self.rows)):
            if not self.bears_on(suspect, quantity):
                continue
            tied = self.rows.clustered(suspect.codes)
            tied = _counted_per_row(tied) if self.request.per == "row" else tied
            # More rows of the same clusters would not decide it, so no number of rows is named.
            if verdict == "undecided" or not self._stands(quantity, claim, verdict, tied):
                return suspect.sentence, []
            measures.append(quantity.measure(tied))
            with suppress(InvalidInput):
                if self.request.per is None:
                    measures.append(quantity.measure(_counted_per_row(tied)))
        return None, measures

    def _doubt_counting(self, quantity: Quantity, claim: Claim, verdict: Verdict) -> str | None:
        """Why the verdict is withheld, if it hangs on how much each row counts."""
        if not self._stands_per_row(quantity, claim, verdict, self.rows):
            pooled = _estimate(quantity, self._pooled)
            return (
                f"The verdict differs if each row counts once, not each {self.table.cluster_column}"
                + ("" if pooled is None else f" (it then measures {pooled:.4g})")
                + '. Set `per` to "cluster"; or to "row", with `largest_cluster`.'
            )
        if self.weights is None:
            return None
        weighted = _estimate(quantity, self._weighted)
        if self._stands_if_shifted(quantity.measure(self.rows), claim, verdict, weighted):
            return None
        return (
            f"The verdict would differ with the weights in column {quoted(self.weights[0])}, and "
            "a weighted mean cannot be certified."
        )

    def _doubt_gaps(self, quantity: Quantity, claim: Claim, verdict: Verdict) -> str | None:
        """Why the verdict is withheld, if missing answers earned it although they count as wrong.

        The baseline's raise a gain. Those that predict no class spare every class's precision.
        """
        rows, metric = self.rows, quantity.metric
        if "baseline" in metric.needs and rows.baseline_gaps is not None:
            filled = rows.with_baseline_gaps_right()
            doubt = (
                "The verdict would differ if the baseline had been right where it has no answer. "
                "Score it on those rows; or, if it failed there, write that into `baseline`."
            )
        elif metric.needs == ("prediction",) and self._has_classless_rows:
            filled = rows.with_gaps_mistaken(quantity.key.detail)
            doubt = (
                "The verdict would differ if the unanswered rows had been given a wrong class. If "
                "the model may decline to answer, write a word such as 'none' into `prediction`."
            )
        else:
            return None
        return None if self._verdict(quantity.measure(filled), claim) == verdict else doubt

    @property
    def _has_classless_rows(self) -> bool:
        return self.table.task == "classification" and bool(self.rows.classless.any())

    def _stands(self, quantity: Quantity, claim: Claim, verdict: Verdict, rows: ScoredRows) -> bool:
        """Whether a request with the clusters of `rows` would get the same verdict."""
        try:
            is_same = self._verdict(quantity.measure(rows), claim) == verdict
        except InvalidInput:
            return False
        return is_same and self._stands_per_row(quantity, claim, verdict, rows)

    def _stands_per_row(
        self, quantity: Quantity, claim: Claim, verdict: Verdict, rows: ScoredRows
    ) -> bool:
        """Whether the verdict for each cluster is that for each row too, unless `per` is given."""
        if rows.clusters is None or self.request.per is not None or claim.k is not None:
            return True
        try:
            return self._verdict(quantity.measure(_counted_per_row(rows)), claim) == verdict
        except InvalidInput:
            # AUC and a judge have no limits for each row.
            return np.ptp(np.bincount(rows.clusters)) == 0 or self._stands_if_shifted(
                quantity.measure(rows), claim, verdict, _estimate(quantity, self._pooled)
            )

    def _stands_if_shifted(
        self, measure: Measure, claim: Claim, verdict: Verdict, estimate: float | None
    ) -> bool:
        """Whether the verdict is the same with the measure's interval slid along to `estimate`.

        This is the test for an estimate that has no limits of its own, such as a weighted mean.
        """
        if estimate is None or measure.estimate is None:
            return False
        return self._verdict(measure, claim, estimate - measure.estimate) == verdict

    @cached_property
    def _pooled(self) -> ScoredRows:
        """The rows with their clusters ignored."""
        return self.rows.clustered(None)

    @cached_property
    def _weighted(self) -> ScoredRows:
        assert self.weights is not None
        _, weights = self.weights
        copies = np.rint(weights / weights.sum() * max(_WEIGHTED_ROWS, 3 * self.rows.size))
        return self._pooled.take(np.repeat(np.arange(self.rows.size), copies.astype(np.intp)))

    def _plan(self, quantity: Quantity, claim: Claim) -> dict[str, int | None]:
        """How large a fresh set would decide the claim."""
        measure = quantity.for_one_look(self.rows)
        if measure.estimate is None or measure.estimate == claim.target:
            return {}
        is_met = meets(measure.estimate, claim.side, claim.target)
        side = claim.side if is_met else OPPOSITE[claim.side]
        growth = measure.growth_to_decide(side, self.delta, claim.target, self.request.growing)
        if growth is None:
            return {}
        if self.rows.judge is not None:
            checked = np.count_nonzero(~np.isnan(self.rows["grades"]))
            return {"checked_rows_needed": about(growth * checked)}
        clusters = self.rows.cluster_count and about(growth * self.rows.cluster_count)
        return {"rows_needed": about(growth * self.rows.size), "clusters_needed": clusters}

    def _deciding_group(self, quantity: Quantity, claim: Claim, verdict: Verdict) -> object:
        """The group that is certified to be worst, or else the one that may be."""
        if quantity.across is None or self.table.groups is None:
            return None
        bad, parts = quantity.metric.bad_side, quantity.parts(self.rows)
        if quantity.across == "gap":
            values = [part.estimate for part in parts]
        elif (claim.side == bad) == (verdict == "fails") and verdict != "undecided":
            values = [part.limit(OPPOSITE[bad], self.delta / len(parts)) for part in parts]
        else:
            values = [part.limit(bad, self.delta) for part in parts]
        named = zip(values, self.table.groups.names, strict=True)
        known = [(value, name) for value, name in named if value is not None]
        worst = min if bad == "lower" else max
        return worst(known, key=lambda pair: pair[0], default=(None, None))[1]

    def _checks(
        self, quantity: Quantity, measure: Measure, limit: float, verdict: Verdict
    ) -> Iterator[Check]:
        is_known = measure.estimate is not None
        yield _MEASURED.check(is_known, lambda: self._why_unmeasured(quantity))
        if is_known and quantity.across is not None and verdict != "holds":
            assert self.table.groups is not None
            named = zip(self.table.groups.names, quantity.parts(self.rows), strict=True)
            empty = [str(name) for name, part in named if part.estimate is None]
            cure = f"It cannot be measured in group {listed(empty[:5])}; add rows there."
            yield _EVERY_GROUP.check(not empty, cure)
        if is_known and math.isinf(measure.possible.high):
            yield _ENOUGH_ROWS.check(math.isfinite(limit), "Add rows, or lower `quantile`.")

    def _why_unmeasured(self, quantity: Quantity) -> str:
        rows = self.rows if quantity.group is None else self.rows.by_group[quantity.group]
        if quantity.across is not None:
            return "It can be measured in too few groups."
        if not rows.size:
            return "No row is in this group."
        if (name := quantity.metric.averages) is not None:
            places = averaged_classes(rows, name)
            empty = [p for p in places if measure_of(rows, Key(name, p)).estimate is None]
            names = listed(str(self.table.class_name(place)) for place in empty[:5])
            return f"No row counts towards the {name} of class {names}; add rows there."
        return f"No row counts towards the {quantity.metric.words}; add rows that do."
