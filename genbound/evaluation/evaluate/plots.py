"""The plots of an evaluation: its claims, and its intervals overall, by class and by group."""

from collections.abc import Sequence

from genbound.evaluation.evaluate.metrics import METRICS
from genbound.evaluation.evaluate.result import ClaimAnswer, EvaluateResult, MetricInterval
from genbound.results import Plot, Series

_MAX_PLOTTED = 30
# The name and the title of the plot for each unit.
_UNITS = {
    "share": ("metrics", "Metrics, with their intervals"),
    "gain": ("gains", "Gains over the baseline"),
    "grade": ("grade", "Mean grade"),
    "loss": ("loss", "Mean loss"),
    "error": ("errors", "Absolute error"),
}
# The first of these that the table has are plotted by group.
_BY_GROUP = (["accuracy", "macro_recall", "auc"], ["grade"], ["mean_absolute_error"], ["loss"])


def plots_of(result: EvaluateResult) -> dict[str, Plot]:
    """The plots that this result has figures for, by name."""
    measured = [row for row in result.metrics if row.metric in METRICS and row.low is not None]
    overall = [row for row in measured if row.group is None]
    plots = {"claims": _claims_plot(result.claims)} if result.claims else {}
    for unit, (name, title) in _UNITS.items():
        rows = [row for row in overall if row.definition.unit == unit]
        if rows := [row for row in rows if row.class_ is None or unit == "gain"]:
            plots[name] = _breakdown(title, {"": rows}, "caption")
    if by_class := _by_metric(overall, ["precision", "recall"]):
        plots["classes"] = _breakdown("Precision and recall by class", by_class, "class_")
    grouped = [row for row in measured if row.group is not None and row.class_ is None]
    for leading in _BY_GROUP:
        if by_group := _by_metric(grouped, leading):
            return plots | {"groups": _breakdown("Metrics by group", by_group, "group")}
    if quantiles := [row for row in grouped if row.quantile]:
        share = quantiles[0].quantile
        series = {f"error_quantile[{share}]": [row for row in quantiles if row.quantile == share]}
        plots["groups"] = _breakdown("Error by group", series, "group")
    return plots


def _claims_plot(claims: list[ClaimAnswer]) -> Plot:
    claims = sorted(claims, key=lambda claim: claim.verdict == "holds")[:_MAX_PLOTTED]
    places = [float(place) for place in range(len(claims))]
    required = Series(label="required", x=places, y=[c.target for c in claims], dashed=True)
    return Plot(
        title="Each claim against its limits",
        x_label="",
        y_label="value",
        series=[_series("estimate and limits", places, claims), required],
        rows=[f"{claim.verdict}: {claim.caption}" for claim in claims],
    )


def _by_metric(rows: list[MetricInterval], metrics: list[str]) -> dict[str, list[MetricInterval]]:
    found = {metric: [row for row in rows if row.metric == metric] for metric in metrics}
    return {metric: rows for metric, rows in found.items() if rows}


def _series(label: str, x: list[float], rows: Sequence[MetricInterval | ClaimAnswer]) -> Series:
    low, high = [row.low for row in rows], [row.high for row in rows]
    return Series(label=label, x=x, y=[row.estimate for row in rows], low=low, high=high)


def _breakdown(title: str, metrics: dict[str, list[MetricInterval]], field: str) -> Plot:
    """A row for each value of `field`; of many, those where some metric is worst."""
    rows = [row for each in metrics.values() for row in each]
    names = list(dict.fromkeys(getattr(row, field) for row in rows))
    if len(names) > _MAX_PLOTTED:
        sign = 1 if rows[0].definition.higher_is_better else -1
        rows.sort(key=lambda row: sign * (row.estimate or 0))
        title += f": the worst {_MAX_PLOTTED} of {len(names):,}"
        names = list(dict.fromkeys(getattr(row, field) for row in rows))[:_MAX_PLOTTED]
    places, series = {name: float(place) for place, name in enumerate(names)}, []
    for label, each in metrics.items():
        shown = [row for row in each if getattr(row, field) in places]
        series.append(_series(label, [places[getattr(row, field)] for row in shown], shown))
    return Plot(title=title, x_label="", y_label="value", series=series, rows=list(map(str, names)))
