"""The table of intervals: which metrics it lists, and how they share δ so as to hold together."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from genbound.errors import InvalidInput
from genbound.evaluation.evaluate.metrics import (
    FP,
    METRICS,
    NAMES,
    TP,
    Evidence,
    Metric,
    class_shares,
    classes_are_disjoint,
    rarest_classes,
)
from genbound.evaluation.evaluate.quantities import Quantity, fits_task, is_of_one_class
from genbound.evaluation.evaluate.reading import ScoredTable
from genbound.evaluation.evaluate.request import MAX_CLASSES
from genbound.evaluation.evaluate.result import MetricInterval
from genbound.evaluation.evaluate.rows import Key, ScoredRows
from genbound.evaluation.evaluate.verdicts import interval
from genbound.evaluation.measures import Measure
from genbound.operations.operation import Progress

# Single classes are left out where they would make the table too long or too slow.
_MAX_CLASS_CELLS, _MAX_CLUSTERED_PASSES = 2000, 2e8
# A mean over this many classes has its own limits, for this share of its metric's δ. Over fewer,
# the average of the classes' limits is as narrow, and costs nothing.
_MIN_POOLED_CLASSES, _SHARE_OF_MEAN = 5, 0.08


def _is_by_class(metric: Metric, rows: ScoredRows) -> bool:
    return metric.averages is not None or is_of_one_class(metric, rows)


class IntervalTable:
    """The measures that the table lists, and the δ of each end of each interval.

    All rows have half of δ, and the groups share the rest. Within those, each kind of metric has an
    equal part. A metric that `follows` another, the worst group and the gap cost nothing.
    """

    def __init__(self, table: ScoredTable) -> None:
        self.table, self.rows, request = table, table.rows, table.request
        claimed = {NAMES[claim.metric][0] for claim in request.claims}
        self.metrics = {
            name: metric
            for name, metric in METRICS.items()
            if (metric.always_listed or name in claimed)
            and not request.lacks(metric.needs)
            and fits_task(metric, table)
            and ("baseline" not in metric.needs or request.compared in metric.needs[0].split("|"))
        }
        count, groups = self.rows.scope.class_count, self.rows.scope.group_count
        passes = 0 if self.rows.clusters is None and request.baseline is None else count
        self.has_classes = count <= MAX_CLASSES and passes * self.rows.size <= _MAX_CLUSTERED_PASSES
        self.has_classes_in_groups = self.has_classes and count * groups <= _MAX_CLASS_CELLS
        kinds = {metric.averages or metric.follows or name for name, metric in self.metrics.items()}
        self._delta = request.delta / request.candidates / (4 if groups else 2) / len(kinds)
        # The metrics that are left out, by the reason.
        self.left_out: dict[str, list[str]] = {}
        self.measures: dict[Quantity, Measure] = {}
        self._deltas: dict[Quantity, float] = {}
        self._add_all()

    def _add_all(self) -> None:
        overall = {key: delta for key, delta in self._keys() if self._add([Quantity(key)], delta)}
        groups = range(self.rows.scope.group_count)
        for key, delta in overall.items() if groups else ():
            metric = METRICS[key.metric]
            if self.has_classes_in_groups or not _is_by_class(metric, self.rows):
                across = [Quantity(key, None, "worst"), Quantity(key, None, "gap")]
                self._add([*across, *(Quantity(key, each) for each in groups)], delta / len(groups))

    def _add(self, quantities: list[Quantity], delta: float) -> bool:
        try:
            self.measures |= {each: each.measure(self.rows, together=True) for each in quantities}
        except InvalidInput as error:
            # Brier's score of a logit is no metric that anyone misses.
            if error.code == "wrong_type":
                return False
            if error.code != "unsupported" and len(quantities) == 1:
                raise
            where = " by group" if len(quantities) > 1 else ""
            self.left_out.setdefault(str(error), []).append(f"`{quantities[0].key.metric}`{where}")
            return False
        self._deltas |= dict.fromkeys(quantities, delta)
        return True

    def _keys(self) -> Iterator[tuple[Key, float]]:
        request, delta = self.table.request, self._delta
        listed: dict[str, list[Any]] = {
            "quantile": request.quantiles,
            "k": [claim.k for claim in request.claims if claim.k],
        }
        for name, metric in self.metrics.items():
            if metric.detail in listed:
                details = sorted(set(listed[metric.detail]))
                yield from ((Key(name, each), delta / len(details)) for each in details)
            elif not _is_by_class(metric, self.rows):
                yield Key(name), delta
            elif self.has_classes:
                yield from self._keys_by_class(name, metric)

    def _keys_by_class(self, name: str, metric: Metric) -> Iterator[tuple[Key, float]]:
        scope, kind = self.rows.scope, metric.averages or metric.follows or name
        is_pooled = self._pools(kind)
        # F1's limits are not conditioned on its number of classes, so that must not set their δ.
        rest = self._delta * (1 - _SHARE_OF_MEAN if is_pooled or kind == "f1" else 1)
        if metric.averages and is_pooled:
            yield Key(name), self._delta * _SHARE_OF_MEAN
        elif metric.averages:
            yield Key(name, from_classes=True), rest
        else:
            # A class that is listed only because it was predicted biases the other metrics.
            is_wide = metric.of_predicted_classes
            places = range(scope.class_count) if is_wide else scope.labelled_classes
            yield from ((Key(name, each), rest / class_shares(self.rows, name)) for each in places)

    def _pools(self, kind: str) -> bool:
        """Whether a metric's mean over classes has limits of its own.

        It counts the classes only in what those limits are conditioned on.
        """
        if kind not in ("precision", "recall", "f1") or not classes_are_disjoint(self.rows):
            return False
        predicted = np.count_nonzero(self.rows.cell_counts[:, [FP, TP]].sum(axis=1))
        count = predicted if kind == "precision" else len(self.rows.scope.labelled_classes)
        return bool(count >= _MIN_POOLED_CLASSES)

    def evidence(self) -> Evidence:
        """How the rows fared: overall, and in the rarest classes."""
        for quantity in self.measures:
            if quantity.is_overall and not _is_by_class(quantity.metric, self.rows):
                yield from quantity.evidence(self.rows) if quantity.key.metric != "error" else ()
        if self.rows.predictions is not None and self.has_classes:
            for place in rarest_classes(self.rows):
                yield from Quantity(Key("recall", place)).evidence(self.rows)

    def intervals(
        self, progress: Progress, is_doubted: Callable[[Quantity], bool]
    ) -> Iterator[MetricInterval]:
        """Those of all rows, then those across groups, then each group's."""
        ordered = sorted(self.measures, key=lambda each: -1 if each.group is None else each.group)
        for done, quantity in enumerate(ordered):
            progress(done / len(ordered))
            measure = self.measures[quantity]
            status: Any = "estimated" if is_doubted(quantity) else "certified"
            yield MetricInterval(
                **quantity.subject(self.table),
                **interval(measure, self._deltas[quantity]),
                n=measure.count,
                status="not_applicable" if measure.estimate is None else status,
            )

    def warnings(self) -> Iterator[str]:
        """What the table leaves out, and why."""
        for reason, names in self.left_out.items():
            yield f"the table leaves out {', '.join(dict.fromkeys(names))} ({reason})."
        if self.rows.predictions is not None and not self.has_classes:
            yield (
                f"the table leaves out the {self.rows.scope.class_count:,} single classes. If the "
                'labels are quantities, set `task` to "regression".'
            )
        elif self.rows.predictions is not None and not self.has_classes_in_groups:
            yield "the table leaves out single classes within groups; claims can still name them."
