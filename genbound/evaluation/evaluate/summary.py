"""Says in words what an evaluation comes to: the verdict, then a line for each claim or finding."""

from collections.abc import Iterator

import numpy as np

from genbound.data.frames import quoted
from genbound.evaluation.evaluate.metrics import METRICS, NAMES, measure_of, metric_name
from genbound.evaluation.evaluate.quantities import quantity_of
from genbound.evaluation.evaluate.reading import ScoredTable
from genbound.evaluation.evaluate.result import ClaimAnswer, MetricInterval
from genbound.evaluation.evaluate.rows import Key, ScoredRows
from genbound.numerics.notation import Floats
from genbound.reports.quoting import printable, quote, quote_confidence

# The metrics that a summary gives. The first that the table has is also given by group.
_HEADLINES = ["accuracy", "grade", "auc", "mean_absolute_error", "error_quantile", "loss"]


def describe(
    table: ScoredTable,
    claims: list[ClaimAnswer],
    metrics: list[MetricInterval],
    doubt: str | None,
    warnings: list[str],
) -> str:
    """The summary. `doubt` is why the table's intervals are not certified, if they are not."""
    lines = [
        *_describe_gate(table, claims),
        *_describe_metrics(table, metrics, claims),
        *_describe_baseline(table),
        *_constant_rivals(table, metrics),
    ]
    if doubt is None:
        lines += [] if claims else [_describe_confidence(table)]
    else:
        cause = "" if any(doubt in claim.summary for claim in claims) else f" {doubt}"
        which = " over all rows" if any(row.status == "certified" for row in metrics) else ""
        lines.append(
            f"The table's intervals{which} are not certified, and may be too narrow.{cause}"
        )
    return "\n".join(map(printable, [*lines, *(f"Warning: {each}" for each in warnings)]))


def _describe_gate(table: ScoredTable, claims: list[ClaimAnswer]) -> Iterator[str]:
    if not claims:
        return
    request, held = table.request, sum(claim.verdict == "holds" for claim in claims)
    if held == len(claims):
        every = "the claim holds" if held == 1 else f"all {held} claims hold"
        looks = ", however often you look" if request.growing else ""
        yield f"Passed: {every}, with {quote_confidence(1 - request.delta)} confidence{looks}."
    else:
        yield f"Not passed: {held} of {len(claims)} claim{'s' * (len(claims) > 1)} certified."
    yield from (claim.summary for claim in sorted(claims, key=lambda c: c.verdict == "holds"))
    if 0 < held < len(claims):
        yield (
            "Each verdict stands alone: among many claims a false one may hold by luck, and only "
            "a pass covers them all."
        )
    open_claims = (quantity_of(claim, table, "claims") for claim in claims if claim.rows_needed)
    if not request.growing and any(each.for_one_look(table.rows).growing for each in open_claims):
        yield (
            "To go on, either score a fresh set, or set `growing` and keep adding rows. Adding "
            "rows without it voids the verdict, and switching after this look raises the chance "
            f"of a false pass from {request.delta:.3g} to at most {min(1, 2 * request.delta):.3g}."
        )


def describe_claim(table: ScoredTable, claim: ClaimAnswer, doubt: str | None) -> str:
    """One claim's verdict, with what its metric is a mean of. `doubt` is why it is withheld."""
    asked = f"{claim.text}{_for_each(table) if claim.k is None else ''}"
    sentences = [_describe_verdict(table, claim, asked, doubt)]
    if claim.worst_group is not None and claim.estimate is not None:
        sentences.append(f"{_role_of_group(claim)} {quoted(str(claim.worst_group))}.")
    if claim.covers is not None:
        parts = {"classes": claim.definition.averages, "groups": NAMES[claim.metric][1]}
        open_lists = [f"`{n}`" for n, used in parts.items() if used and not table.request.has(n)]
        only = f"only the table's {claim.covers}; list any others in {' and '.join(open_lists)}"
        sentences.append(f"It covers {only if open_lists else f'all {claim.covers}'}.")
    return printable(" ".join(sentences))


def _role_of_group(claim: ClaimAnswer) -> str:
    if NAMES[claim.metric][1] == "gap":
        return "The group that measures worst is"
    has_failed = claim.verdict == "fails" and claim.side == claim.definition.bad_side
    return "It fails in group" if has_failed else "The group with the worst limit is"


def _for_each(table: ScoredTable) -> str:
    if table.cluster_column is None:
        return ""
    return " for each row" if table.rows.largest_cluster else f" for each {table.cluster_column}"


def _describe_verdict(table: ScoredTable, claim: ClaimAnswer, asked: str, doubt: str | None) -> str:
    cure = next((each.cure for each in claim.bound.conditions if each.holds is False), None)
    advice = _describe_plan(table, claim)
    if claim.estimate is None or (cure and claim.verdict == "undecided" and not advice):
        return f"{asked} is undecided. {cure}"
    measured = f"measured {claim.estimate:.4g}"
    measured += "; a lower loss is better" if NAMES[claim.metric][0] == "loss" else ""
    if doubt is not None:
        return f"{asked} is undecided ({measured}). {doubt}"
    if claim.verdict == "undecided":
        if advice is None and isinstance(table.request.prevalence, list):
            advice = "More rows may never decide it, unless the range of `prevalence` is narrower."
        advice = advice or "These rows cannot say how many would decide it."
        return f"{asked} is undecided: it is {_span(claim)} ({measured}). {advice}"
    if (claim.verdict == "holds") == (claim.side == "lower"):
        limit = f"at least {quote(claim.low or 0, 'lower')}"
    else:
        limit = f"at most {quote(claim.high or 0)}"
    return f"{asked} {claim.verdict}: it is {limit} ({measured})."


def _describe_plan(table: ScoredTable, claim: ClaimAnswer) -> str | None:
    would = "would decide it nine times in ten, if the measured value is the true one"
    if claim.checked_rows_needed is not None:
        more = claim.checked_rows_needed - np.count_nonzero(~np.isnan(table.rows["grades"]))
        larger = " of a larger table" if claim.checked_rows_needed > table.rows.size else ""
        return (
            f"About {claim.checked_rows_needed:,} checked rows{larger} ({more:,} more than now), "
            f"drawn afresh at random, {would}."
        )
    if claim.rows_needed is None:
        return None
    size = f"about {claim.rows_needed:,} rows"
    if claim.clusters_needed is not None:
        size = f"about {claim.clusters_needed:,} clusters ({claim.rows_needed:,} rows)"
    if table.request.growing:
        return f"Keep adding rows: {size} in all {would}."
    return f"A fresh set of {size} {would}."


def _span(row: MetricInterval | ClaimAnswer) -> str:
    low = quote(row.low or 0, "lower")
    return f"at least {low}" if row.high is None else f"between {low} and {quote(row.high)}"


def _overall(metrics: list[MetricInterval]) -> dict[str, MetricInterval]:
    """By metric, its last interval over all rows and classes."""
    overall = (row for row in metrics if row.group is None and row.class_ is None)
    return {row.metric: row for row in overall if row.estimate is not None}


def _describe_metrics(
    table: ScoredTable, metrics: list[MetricInterval], claims: list[ClaimAnswer]
) -> Iterator[str]:
    found, rows = _overall(metrics), table.rows
    gains = [name for name in found if name in METRICS and METRICS[name].unit == "gain"]
    # Of grades that are right or wrong, the mean is the accuracy.
    repeated = ("grade", "grade_gain") if "accuracy" in found else ()
    shown = [
        found[name] for name in [*_HEADLINES, *gains] if name in found and name not in repeated
    ]
    units = f"{rows.size:,} rows"
    units += "" if rows.cluster_count is None else f" in {rows.cluster_count:,} clusters"
    if rows.judge is not None:
        units += f", {np.count_nonzero(~np.isnan(rows['grades'])):,} of them checked"
    if rows.scope.prevalence is not None:
        ends = (f"{end:g}" for end in sorted({*rows.scope.prevalence}))
        units += f", at a prevalence of {' to '.join(ends)}"
    # A claim has its own, narrower limit, and a second one beside it would only confuse.
    claimed = {claim.caption for claim in claims}
    figures = [
        f"{row.caption}{_for_each(table)} is {row.estimate:.4g}, {_span(row)}"
        for row in shown
        if row.caption not in claimed
    ]
    yield f"On {units}: {'; '.join(figures)}." if figures else f"Scored {units}."
    if shown and rows.clusters is not None and not rows.largest_cluster and rows.judge is None:
        pooled = measure_of(rows.clustered(None), Key(shown[0].metric, shown[0].quantile)).estimate
        if f"{pooled:.4g}" != f"{shown[0].estimate:.4g}":
            yield f"If each row counts once instead, {shown[0].caption} measures {pooled:.4g}."
    if claims:
        return
    recalls = [row for row in metrics if (row.metric, row.group) == ("recall", None) and row.n]
    if recalls:
        weakest = min(recalls, key=lambda row: row.estimate or 0)
        name = quoted(str(weakest.class_))
        yield f"The lowest recall is {weakest.estimate:.4g}, for {name}: {_span(weakest)}."
    if shown:
        yield from _describe_groups(metrics, shown[0])


def _describe_groups(metrics: list[MetricInterval], headline: MetricInterval) -> Iterator[str]:
    alike = [row for row in metrics if (row.class_, row.quantile) == (None, headline.quantile)]
    worst = [row for row in alike if row.metric == metric_name(headline.metric, "worst")]
    if worst and worst[0].estimate is not None:
        name = next(
            row.group
            for row in alike
            if row.group is not None
            and (row.metric, row.estimate) == (headline.metric, worst[0].estimate)
        )
        yield (
            f"It measures worst in group {quoted(str(name))}, where {headline.caption} is "
            f"{worst[0].estimate:.4g}; the worst group's is {_span(worst[0])}."
        )


def _describe_confidence(table: ScoredTable) -> str:
    request = table.request
    compared = f" of all {request.candidates:,} candidates" if request.candidates > 1 else ""
    sure = f"{quote_confidence(1 - request.delta)} confidence"
    looks = ", however often you look" if request.growing else ""
    return f"All the intervals in the table{compared} hold together with {sure}{looks}."


def _describe_baseline(table: ScoredTable) -> Iterator[str]:
    """Whoever knows the baseline can then see if this is the wrong column."""
    rows = table.rows
    if rows.baseline_errors is not None:
        name, other = "mean_absolute_error", rows.with_baseline_as("errors")
    elif rows.baseline_losses is not None:
        name, other = "loss", rows.with_baseline_as("losses")
    elif rows.baseline_scores is not None and not rows.has_label_sets and not rows.largest_cluster:
        name, other = "auc", rows.with_baseline_as("scores")
    elif rows.baseline_grades is not None:
        name = "accuracy" if rows.scope.grades_are_right_or_wrong else "grade"
        other = rows.with_baseline_as("grades", "judge")
    else:
        return
    if (estimate := measure_of(other, Key(name)).estimate) is not None:
        yield f"The baseline's {METRICS[name].words}{_for_each(table)} measures {estimate:.4g}."


def surprises(table: ScoredTable, metrics: list[MetricInterval]) -> Iterator[str]:
    """Warnings about figures that are more often a mistake than true."""
    found = _overall(metrics)
    auc, error = found.get("auc"), found.get("error")
    if auc is not None and auc.high is not None and auc.high < 0.5:
        positive = quoted(str(table.class_name(table.rows.scope.positive)))
        yield (
            f"`score` is lower for {positive} than for the other rows. Check `positive_label`: "
            "is this the score of another class?"
        )
    if error is not None and error.estimate == 0:
        yield "there is not one error. Check that these rows were held out."


def _row_weights(rows: ScoredRows) -> Floats | None:
    if rows.clusters is None or rows.largest_cluster is not None:
        return None
    weights: Floats = 1 / np.bincount(rows.clusters)[rows.clusters]
    return weights


def _constant_rivals(table: ScoredTable, metrics: list[MetricInterval]) -> Iterator[str]:
    """Where a prediction that ignores the input would do as well."""
    rows, found, scope = table.rows, _overall(metrics), table.rows.scope
    if "accuracy" in found and table.task == "classification":
        counts = np.bincount(rows["labels"], _row_weights(rows))
        if scope.prevalence is not None:
            counts = np.where(np.arange(2) == scope.positive, 0, 1) - np.mean(scope.prevalence)
        share = float(abs(counts).max() / abs(counts).sum())
        commonest = quoted(str(table.class_name(int(abs(counts).argmax()))))
        rival = f"always answering {commonest} has an accuracy of {share:.4g}"
        asked = [claim for claim in table.request.claims if claim.group is None]
        needed = [c.target for c in asked if (c.metric, c.side) == ("accuracy", "lower")]
        needed += [1 - c.target for c in asked if (c.metric, c.side) == ("error", "upper")]
        if share >= (found["accuracy"].low or 0):
            yield f"A constant prediction would do as well as the lower limit: {rival}."
        elif any(level <= share for level in needed):
            yield f"A constant prediction would meet the claim on accuracy too: {rival}."
    elif "auc" in found and (found["auc"].low or 0) <= 0.5 <= (found["auc"].high or 0):
        yield "A constant prediction, with its AUC of 0.5, may do as well."
    elif rows.errors is not None:
        weights, misses = _row_weights(rows), np.abs(rows["values"] - np.median(rows["values"]))
        if (constant := np.average(misses, weights=weights)) <= np.average(
            rows.errors, weights=weights
        ):
            yield (
                "A constant prediction would do as well: always answering the median has a "
                f"mean absolute error of {constant:.4g}."
            )
