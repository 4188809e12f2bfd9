"""Runs a comparison: ranks the models, withholds what rests on a guess, and words the answer.

A *reading* is one way to take the items: which clusters they come in, and whether each cluster or
each item counts once. A *suspect* is an unused column that seems to tie items into clusters. A pair
is certified only if its order holds in every reading that the request leaves open.
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from genbound.bounds.premises.verdicts import summarize
from genbound.evaluation.compare.grades import GradeGrid, read_grades
from genbound.evaluation.compare.ranking import JointRanking
from genbound.evaluation.compare.request import CompareRequest
from genbound.evaluation.compare.result import CertifiedPair, CompareResult, RankedModel
from genbound.evaluation.dependence import checked_largest_cluster
from genbound.evaluation.measures import about
from genbound.numerics.notation import Floats, Indices
from genbound.operations.formula import Premise
from genbound.operations.operation import Progress
from genbound.reports.quoting import printable, quote, quote_confidence

_INDEPENDENT_ITEMS = Premise(
    "iid", "The items are independent draws from what the models will meet."
)
_INDEPENDENT_CLUSTERS = Premise(
    "iid-clusters",
    "The clusters are independent draws from what the models will meet. Each counts once.",
)
_CLUSTERS_BY_ITEM = Premise(
    "iid-clusters",
    "The clusters are independent draws from what the models will meet, and none can have more "
    "than `largest_cluster` items. Each item counts once.",
)
_GRADE_IN_RANGE = Premise(
    "bounded-grade", "Every possible grade lies between 0 and `grade_bound`, or 1 without that."
)
_GROWING = Premise(
    "growing",
    "Items, or whole clusters, are only ever added, with all their answers, and the models stay "
    "the same. The ranking then holds at every look.",
)
_ASK_FOR_PER = (
    'Their order is open if each item counts once, not each cluster. Set `per` to "cluster"; or '
    'to "row", with `largest_cluster`.'
)
_MAX_DESCRIBED = 3


def compare(request: CompareRequest, progress: Progress) -> CompareResult:
    """The answer to a request that `check` has accepted."""
    grid = read_grades(request)
    rank = partial(JointRanking, grid.grades, grid.bound, request.delta, growing=request.growing)
    most_items = checked_largest_cluster(
        grid.clusters, request.per, request.largest_cluster, "items"
    )
    ranking = rank(grid.clusters, most_items)
    # Entry (i, j) says that model i beats model j: in the reading asked for, and then in all.
    beats, intervals = ranking.order(progress), ranking.intervals()
    certified, doubts = beats, []
    for clusters, largest, doubt in _other_readings(request, grid):
        other = rank(clusters, largest)
        narrowed = certified & other.order() if certified.any() else certified
        if doubt is not None:
            both = np.stack([intervals, other.intervals()])
            intervals = np.column_stack([both[..., 0].min(axis=0), both[..., 1].max(axis=0)])
        if doubt is not None or (narrowed != certified).any():
            doubts.append(doubt or _ASK_FOR_PER)
        certified = narrowed

    # Estimates that differ only by rounding are tied, and then the names give the order.
    means = np.round(ranking.estimates / grid.bound, 12)
    best_first = sorted(
        range(ranking.count), key=lambda each: (-means[each], str(grid.names[each]))
    )
    models = [_ranked(grid, ranking, each, certified, intervals[each]) for each in best_first]
    # More items of the same clusters would not help, so with a suspect no number is named.
    for row, (better, worse) in enumerate(pairwise(best_first)):
        if not (grid.suspects or beats[better, worse]) and means[better] > means[worse]:
            models[row] = models[row].model_copy(update=_plan(ranking, better, worse))
    pairs = [
        CertifiedPair(
            better=grid.names[better],
            worse=grid.names[worse],
            difference=ranking.estimates[better] - ranking.estimates[worse],
        )
        for better in best_first
        for worse in best_first
        if certified[better, worse]
    ]
    result = CompareResult(
        summary="",
        warnings=grid.warnings,
        models=models,
        pairs=pairs,
        withheld_pairs=int(beats.sum()) - len(pairs),
        confidence=min(1 - request.delta, math.nextafter(1, 0)),
        items=grid.grades.shape[1],
        clusters=None if grid.clusters is None else int(grid.clusters.max()) + 1,
        conditions=[premise.condition for premise in _premises(request)],
    )
    lines = _describe(result, request, list(dict.fromkeys(doubts)))
    return result.model_copy(update={"summary": summarize("\n".join(lines), grid.warnings)})


def _other_readings(
    request: CompareRequest, grid: GradeGrid
) -> Iterator[tuple[Indices, int | None, str | None]]:
    """Each other reading that the request leaves open, as (clusters, largest size, doubt).

    The size is None if each cluster counts once, rather than each item. The doubt is the suspect's
    sentence, or None if the clusters are the request's own.
    """
    clusters = grid.clusters if request.per is None else None
    if clusters is not None and np.ptp(sizes := np.bincount(clusters)):
        yield clusters, int(sizes.max()), None
    for suspect in grid.suspects:
        if request.per != "row":
            yield suspect.codes, None, suspect.sentence
        if request.per != "cluster":
            yield suspect.codes, int(np.bincount(suspect.codes).max()), suspect.sentence


def _ranked(
    grid: GradeGrid,
    ranking: JointRanking,
    model: int,
    certified: NDArray[np.bool],
    interval: Floats,
) -> RankedModel:
    return RankedModel(
        name=grid.names[model],
        estimate=ranking.estimates[model],
        low=interval[0],
        high=interval[1],
        best_rank=1 + int(certified[:, model].sum()),
        worst_rank=ranking.count - int(certified[model].sum()),
    )


def _plan(ranking: JointRanking, better: int, worse: int) -> dict[str, int | None]:
    """About how many items and clusters would certify this pair, as fields of `RankedModel`."""
    growth, clusters = ranking.growth_to_separate(better, worse), ranking.clusters
    if growth is None:
        return {}
    return {
        "items_needed": about(growth * ranking.grades.shape[1]),
        "clusters_needed": None if clusters is None else about(growth * (clusters.max() + 1)),
    }


def _premises(request: CompareRequest) -> list[Premise]:
    units = _CLUSTERS_BY_ITEM if request.per == "row" else _INDEPENDENT_CLUSTERS
    units = _INDEPENDENT_ITEMS if request.cluster is None else units
    return [units, _GRADE_IN_RANGE, *[_GROWING] * request.growing]


def _describe(result: CompareResult, request: CompareRequest, doubts: list[str]) -> Iterator[str]:
    """The verdict in one sentence, any doubts, and then a line for each of the leading models."""
    models, count = result.models, len(result.models)
    names = [printable(str(each.name)) for each in models]
    leaders = sum(each.best_rank == 1 for each in models)
    basis = f"On {result.items:,} items"
    basis += "" if result.clusters is None else f" in {result.clusters:,} clusters"
    if leaders == 1:
        yield f"{basis}, {names[0]} is the best of the {count} models."
    elif result.pairs:
        yield f"{basis}, {names[0]} leads, but any of {leaders} models may be the best."
    else:
        why = ", because of a doubt about the table" * bool(result.withheld_pairs)
        yield f"{basis}, no model is certified to be better than another{why}."
    yield (
        f"The order is certified for {len(result.pairs):,} of {math.comb(count, 2):,} pairs. All "
        f"pairs, ranks and intervals hold together with {quote_confidence(result.confidence)} "
        f"confidence{', at every look' * request.growing}."
    )
    if result.withheld_pairs:
        yield f"It is withheld for {result.withheld_pairs:,} more. {' '.join(doubts)}"
    elif doubts:
        yield f"The intervals allow for a doubt. {' '.join(doubts)}"
    for_each = "" if request.cluster is None or request.per == "row" else " for each cluster"
    for place, model in enumerate(models[:_MAX_DESCRIBED]):
        limits = f"{quote(model.low, 'lower', 3)} to {quote(model.high, 'upper', 3)}"
        line = (
            f"{names[place]}: {model.ranks}; mean grade{for_each} {model.estimate:.3g} ({limits})."
        )
        if model.items_needed is not None:
            size = f"{model.items_needed:,} items"
            size = size if model.clusters_needed is None else f"{model.clusters_needed:,} clusters"
            size = f"About {size} in all" if request.growing else f"A fresh set of about {size}"
            line += f" {size} would separate it from {names[place + 1]}."
        yield line
    if not request.growing and any(each.items_needed for each in models):
        yield (
            "To add to these items instead, set `growing`. After this first look without it, the "
            "chance of an error is then up to twice `delta`."
        )
