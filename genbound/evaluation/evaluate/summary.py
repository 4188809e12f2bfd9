"""Says in words what an evaluation comes to."""

from collections.abc import Iterator

import numpy as np

from genbound.data.frames import quoted
from genbound.evaluation.evaluate.metrics import Listing
from genbound.evaluation.evaluate.reading import Reading
from genbound.evaluation.evaluate.schema import (
    METRICS,
    ClaimAnswer,
    EvaluateRequest,
    MetricInterval,
    metric_name,
)
from genbound.reports.quoting import quote, quote_confidence

_HEADLINES = ["accuracy", "auc", "mean_absolute_error", "error_quantile", "loss"]
_MOST_DESCRIBED = 4


def describe(
    request: EvaluateRequest,
    reading: Reading,
    claims: list[ClaimAnswer],
    metrics: list[MetricInterval],
) -> str:
    units = f"{reading.outcomes.size:,} rows"
    if reading.cluster_count is not None:
        units += f" in {reading.cluster_count:,} clusters, which count once each"
    sentences = [
        *_describe_claims(request, claims),
        *_describe_doubts(reading),
        *_describe_table(request, metrics, units),
        *_describe_baseline(reading),
        *_constant_rivals(request, reading, metrics),
    ]
    return " ".join(sentences)


def _describe_doubts(reading: Reading) -> Iterator[str]:
    if reading.row_doubt:
        yield f"Nothing is certified, and these intervals may be too narrow. {reading.row_doubt}"
    if reading.baseline_doubt:
        yield f"No gain is certified. {reading.baseline_doubt}"


def _describe_baseline(reading: Reading) -> Iterator[str]:
    """Whoever knows the baseline can then see if this is the wrong column."""
    rows = reading.outcomes
    if rows.baseline_predictions is not None:
        yield f"The baseline is right on {np.mean(rows.baseline_predictions == rows.labels):.2%}."
    for kind, losses in [("absolute error", rows.baseline_errors), ("loss", rows.baseline_losses)]:
        if losses is not None:
            yield f"The baseline's mean {kind} is {losses.mean():.4g}."


def doubts(
    request: EvaluateRequest, reading: Reading, listing: Listing, metrics: list[MetricInterval]
) -> Iterator[str]:
    found = _overall(metrics)
    auc, error = found.get("auc"), found.get("error")
    if auc is not None and auc.high is not None and auc.high < 0.5:
        positive = quoted(str(reading.class_name(reading.positive)))
        yield (
            f"`score` is lower for {positive} than for the other rows. Check `positive_label`: "
            "is this the score of another class?"
        )
    if error is not None and error.estimate == 0:
        yield "there is not one error. Check that these rows were held out."
    if request.has("prediction") and not listing.has_classes:
        yield (
            f"the table leaves out the {reading.class_count:,} single classes. If the "
            'labels are quantities, set `task` to "regression".'
        )
    elif request.has("prediction") and not listing.has_classes_in_groups:
        yield "the table leaves out single classes within groups; claims can still name them."


def _constant_rivals(
    request: EvaluateRequest, reading: Reading, metrics: list[MetricInterval]
) -> Iterator[str]:
    """Where a prediction that ignores the input would do as well."""
    rows, found = reading.outcomes, _overall(metrics)
    weights = None if rows.clusters is None else 1 / np.bincount(rows.clusters)[rows.clusters]
    if "accuracy" in found:
        assert rows.labels is not None
        counts = np.bincount(rows.labels, weights)
        share = float(counts.max() / counts.sum())
        commonest = quoted(str(reading.class_name(int(counts.argmax()))))
        rival = f"always answering {commonest} has an accuracy of {share:.4g}"
        asked = [c for c in request.claims if c.group is None]
        needed = [c.at_least for c in asked if c.metric == "accuracy"]
        needed += [1 - c.at_most for c in asked if c.metric == "error" and c.at_most is not None]
        if share >= (found["accuracy"].low or 0):
            yield f"A constant prediction would do as well as the lower limit: {rival}."
        elif any(level is not None and level <= share for level in needed):
            yield f"A constant prediction would meet the claim on accuracy too: {rival}."
    elif "auc" in found and (found["auc"].low or 0) <= 0.5 <= (found["auc"].high or 0):
        yield "A constant prediction, with its AUC of 0.5, may do as well."
    elif rows.errors is not None and rows.values is not None:
        constant = np.average(np.abs(rows.values - np.median(rows.values)), weights=weights)
        if constant <= np.average(rows.errors, weights=weights):
            yield (
                "A constant prediction would do as well: always answering the median has a "
                f"mean absolute error of {constant:.4g}."
            )


def _overall(metrics: list[MetricInterval]) -> dict[str, MetricInterval]:
    """By metric, its last interval over all rows and classes."""
    return {row.metric: row for row in metrics if row.group is None and row.class_ is None}


def _describe_claims(request: EvaluateRequest, claims: list[ClaimAnswer]) -> Iterator[str]:
    open_claims = [claim for claim in claims if claim.verdict != "holds"]
    sure = f"{quote_confidence(1 - request.delta)} confidence"
    if open_claims:
        yield f"Not passed: {len(claims) - len(open_claims)} of {len(claims)} claims certified."
    elif claims:
        every = "the claim holds" if len(claims) == 1 else f"all {len(claims)} claims hold"
        yield f"Passed: {every}, with {sure}."
    yield from map(_describe_claim, (open_claims or claims)[:_MOST_DESCRIBED])


def _describe_claim(claim: ClaimAnswer) -> str:
    sign = "≤" if claim.at_least is None else "≥"
    asked = f"{claim.caption} {sign} {claim.target!r}"
    cure = next((each.cure for each in claim.bound.conditions if each.holds is False), None)
    if claim.estimate is None or (cure and claim.verdict == "undecided" and not claim.rows_needed):
        return f"{asked} is undecided. {cure}"
    measured = f"measured {claim.estimate:.4g}"
    if claim.bound.status == "estimated":
        return f"{asked} is undecided ({measured})."
    if claim.verdict != "undecided":
        from_below = (claim.verdict == "holds") == (claim.at_least is not None)
        limit = f"at least {quote(claim.low or 0, 'lower')}"
        if not from_below:
            limit = f"at most {quote(claim.high or 0)}"
        return f"{asked} {claim.verdict}: it is {limit} ({measured})."
    advice = "these rows cannot say how many more would decide it"
    if claim.rows_needed is not None:
        advice = f"about {claim.rows_needed:,} rows in all would decide it"
    return f"{asked} is undecided: it is {_span(claim)} ({measured}), and {advice}."


def _span(row: MetricInterval | ClaimAnswer) -> str:
    low = quote(row.low or 0, "lower")
    return f"at least {low}" if row.high is None else f"between {low} and {quote(row.high)}"


def _describe_table(
    request: EvaluateRequest, metrics: list[MetricInterval], units: str
) -> Iterator[str]:
    found = {name: row for name, row in _overall(metrics).items() if row.estimate is not None}
    gains = [name for name in found if name in METRICS and METRICS[name].unit == "gain"]
    shown = [found[name] for name in [*_HEADLINES, *gains] if name in found]
    figures = "; ".join(f"{row.caption} is {row.estimate:.4g}, {_span(row)}" for row in shown)
    yield f"On {units}: {figures or 'no metric can be measured'}."
    recalls = [row for row in metrics if (row.metric, row.group) == ("recall", None) and row.n]
    if recalls:
        weakest = min(recalls, key=lambda row: row.estimate or 0)
        name = quoted(str(weakest.class_))
        yield f"The lowest recall is {weakest.estimate:.4g}, for {name}: {_span(weakest)}."
    if shown:
        yield from _describe_groups(metrics, shown[0])
    if any(row.status == "estimated" for row in metrics):
        return
    compared = f" of all {request.candidates:,} candidates" if request.candidates > 1 else ""
    wider = ", so they are wider than the claims' limits" if request.claims else ""
    yield (
        f"All the intervals in the table{compared} hold together with "
        f"{quote_confidence(1 - request.delta)} confidence{wider}."
    )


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
