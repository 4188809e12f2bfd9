"""A supersample audit's answer: the gap, the bounds, and the examples that are memorized."""

import math
from collections.abc import Sequence

import numpy as np

from genbound.bounds.premises.verdicts import loss_bound_warnings, summarize
from genbound.data.arrays import Array
from genbound.data.tables import Table
from genbound.numerics.monte_carlo import estimate
from genbound.operations.operation import Part
from genbound.privacy.supersample import MIN_RUNS, by_rank, per_row, runs_to_find_memorization
from genbound.privacy.supersample_audit.alignment import check_alignment
from genbound.privacy.supersample_audit.bounds import has_fair_masks, supersample_bounds
from genbound.privacy.supersample_audit.schema import (
    MemorizedExample,
    SupersampleAuditRequest,
    SupersampleAuditResult,
)
from genbound.privacy.supersample_audit.tally import GHOST, MEMBER, combine
from genbound.reports.quoting import quote
from genbound.results import Bound, Estimate, Series

_MAX_PLOTTED_RUNS = 200


def report(request: SupersampleAuditRequest, parts: Sequence[Part]) -> SupersampleAuditResult:
    """Combine the shards' sums into the gap, its bounds and the memorized examples."""
    warnings = check_alignment(request) + loss_bound_warnings(request.losses, request.loss_bound)
    layout, sums = request.layout, combine(parts)
    by_run = sums["by_run"] / layout.pairs * request.largest_loss
    trials = by_run.mean(axis=-1).T if layout.supersamples > 1 else by_run[0]
    gap, bounds = estimate(trials[GHOST] - trials[MEMBER]), supersample_bounds(request, sums)
    values = {name: each.value for name, each in bounds.items() if each.value is not None}
    best = min(values, key=values.__getitem__, default=None)
    memorization, shape = Memorization(request, sums), (*request.masks.shape[:-2], -1, 2)
    verdict = "\n".join([*_gap_lines(gap, bounds, best), memorization.verdict()])
    return SupersampleAuditResult(
        summary=summarize(verdict, warnings),
        warnings=warnings,
        supersamples=layout.supersamples,
        runs=layout.runs,
        n=layout.pairs,
        train_loss=estimate(trials[MEMBER]),
        held_out_loss=estimate(trials[GHOST]),
        gap=gap,
        bounds=bounds,
        best=best,
        memorized=memorization.count,
        runs_needed=memorization.runs_needed,
        most_memorized=memorization.most_memorized(),
        memorization=Array(memorization.scores.reshape(shape)),
        significant=Array(memorization.significant.reshape(shape)),
        per_row=memorization.per_row(),
        memorization_curve=by_rank("memorization", memorization.scores[memorization.measured]),
        run_curves=[_by_run("training", by_run[:, MEMBER]), _by_run("held out", by_run[:, GHOST])],
    )


def _by_run(label: str, losses: np.ndarray) -> Series:
    shown = losses.ravel()[:_MAX_PLOTTED_RUNS].tolist()
    return Series(label=label, x=list(range(len(shown))), y=shown)


def gap_sentence(gap: Estimate, loss: str = "loss") -> str:
    """How much the models overfit, as measured."""
    error = "" if gap.standard_error is None else f" ± {gap.standard_error:.2g}"
    return f"The gap between the held-out and the training {loss} is {gap.mean:.3g}{error}."


def _gap_lines(gap: Estimate, bounds: dict[str, Bound], best: str | None) -> list[str]:
    measured = gap_sentence(gap)
    if best is None:
        return [measured, bounds["pooled"].summary]
    bound = bounds[best]
    within = "one run gives no interval"
    if bound.interval:
        within = f"{quote(bound.interval[0], 'lower', 2)} to {quote(bound.interval[1], digits=2)}"
    lines = [
        measured,
        f"The best bound on the expected gap, `{best}`, is estimated at {bound.value:.3g} "
        f"({within}). Chance alone would make it {bound.terms['noise_floor']:.2g}.",
    ]
    cures = [each.cure for each in bounds["e-cmi"].conditions if each.cure]
    return [*lines, *(f"Only the `pooled` bound applies. {cure}" for cure in cures[:1])]


class Memorization:
    """The score of Feldman and Zhang 2020, for any bounded loss."""

    def __init__(self, request: SupersampleAuditRequest, sums: Part) -> None:
        self._request, self._information = request, sums["information"]
        runs, scale = request.layout.runs, request.largest_loss
        trained, total, squares = np.moveaxis(sums["examples"], -1, 0)
        inside = np.stack([runs - sums["ones"], sums["ones"]], axis=-1)
        self._train = trained / np.maximum(inside, 1) * scale
        self._held_out = (total - trained) / np.maximum(runs - inside, 1) * scale
        self.measured = (inside > 0) & (inside < runs)
        # Sums of equal losses differ by rounding error, which is no memorization.
        change = self._held_out - self._train
        self.scores = np.where(self.measured & (np.abs(change) > 1e-9 * self._train), change, 0.0)
        # The permutation test's z-score, judged by a sub-Gaussian tail and a union bound.
        variance = np.maximum(squares - total**2 / runs, 1e-12 * squares) / max(runs - 1, 1)
        precision = inside * (runs - inside) / runs / np.maximum(variance, 1e-200)
        self._evidence = self.scores / scale * np.sqrt(precision)
        self._needed_square = 2 * math.log(total.size / request.delta)
        self.significant = self._evidence > math.sqrt(self._needed_square)
        self.runs_needed = runs_to_find_memorization(total.size, request.delta)
        # That tail needs each example in about half of the runs.
        varied = self.measured.mean() > 0.5 and has_fair_masks(request, sums)
        can_tell = runs >= self.runs_needed and varied
        self.significant &= can_tell
        self.count = int(self.significant.sum()) if can_tell else None

    def verdict(self) -> str:
        if self.count is not None:
            # A 0-1 loss that falls from m to 0 has z² = (runs − 1)·m/(2 − m).
            share = self._needed_square / (self._request.layout.runs - 1)
            return (
                f"{self.count:,} of the {self.scores.size:,} examples are proven to be memorized. "
                "More runs may find more: these show an example only if training on it lowers "
                f"its chance of an error by about {2 * share / (1 + share):.2g}."
            )
        return (
            f"The audit cannot tell which examples are memorized: that takes at least "
            f"{self.runs_needed} runs, each on its own random half of the examples."
        )

    def per_row(self) -> Table:
        request, supersamples = self._request, len(self.scores)
        has_header = len(request.losses.shape) == 2
        numbers = np.arange(supersamples).repeat(self.scores[0].size)
        return per_row(
            request.pairs,
            request.losses.columns if has_header else None,
            memorization=self.scores.ravel(),
            significant=self.significant.ravel(),
            supersample=numbers if supersamples > 1 else None,
        )

    def most_memorized(self) -> list[MemorizedExample]:
        scores, top = self.scores.ravel(), min(self._request.top, self.scores.size)
        cut = np.partition(scores, -top)[-top] if top else np.inf
        found = np.flatnonzero((scores >= cut) & (scores > 0))
        order = np.lexsort((-self._evidence.ravel()[found], -scores[found]))
        rows = None if self._request.pairs is None else self._request.pairs.dense(None).ravel()
        return [
            self._describe(index, None if rows is None else int(rows[index]))
            for index in found[order[:top]]
        ]

    def _describe(self, index: int, row: int | None) -> MemorizedExample:
        table, pair, column = at = tuple(map(int, np.unravel_index(index, self.scores.shape)))
        enough = self._request.layout.runs >= MIN_RUNS
        return MemorizedExample(
            supersample=table,
            pair=pair,
            column=column,
            row=row,
            memorization=self.scores[at],
            train_loss=self._train[at],
            held_out_loss=self._held_out[at],
            significant=None if self.count is None else bool(self.significant[at]),
            information=self._information[table, pair] if enough else None,
        )
