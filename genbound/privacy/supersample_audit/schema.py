"""The request and the result of a supersample audit, and what the arrays' shapes mean."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from numpy.typing import NDArray
from pydantic import Field

from genbound.bounds.premises.held_out import LossBound
from genbound.bounds.premises.verdicts import AuditResult, check_losses, extent
from genbound.data.arrays import Array
from genbound.data.needs import SameColumnsAs, SameRowsAs
from genbound.data.tables import Table
from genbound.errors import InvalidInput
from genbound.fields import Count, Delta, Model, Natural, Seed
from genbound.numerics.monte_carlo import trial_shards
from genbound.operations.operation import Cost
from genbound.privacy.supersample import MAX_RUNS, MAX_SUPERSAMPLES, check_masks, check_pairs
from genbound.results import Bound, Estimate, Plot, Series

MAX_LEVELS = 16
MAX_CLASSES = 1 << 24
_SECONDS_PER_ENTRY = 7e-8
_SECONDS_PER_PAIR = 4e-7


@dataclass(frozen=True)
class Layout:
    """The sizes of an audit's axes."""

    supersamples: int
    runs: int
    pairs: int

    @property
    def entries(self) -> int:
        return self.supersamples * self.runs * self.pairs

    def by_pair(self, masks: Array) -> NDArray[Any]:
        return masks.dense(None).reshape(self.supersamples, self.runs, self.pairs)

    def by_example(self, table: Array) -> NDArray[Any]:
        return table.dense(None).reshape(self.supersamples, self.runs, self.pairs, 2)


class SupersampleAuditRequest(Model):
    """Several runs' losses on pairs of examples, and which of each pair a run trained on."""

    losses: Array = Field(
        description="Runs × n × 2: each run's loss on both examples of each pair. Or runs × 2n, "
        "pair i being entries 2i and 2i + 1. Several supersamples add a first axis."
    )
    masks: Annotated[Array, SameRowsAs("losses")] = Field(
        description="Runs × n, or supersamples × runs × n: the column, 0 or 1, that was trained on."
    )
    predictions: Annotated[Array | None, SameRowsAs("losses"), SameColumnsAs("losses")] = Field(
        None, description="Predicted classes as whole numbers, laid out like `losses`; for f-CMI."
    )
    pairs: Array | None = Field(
        None,
        description="The plan's `pairs`. With them the axes are checked, and memorized examples "
        "are named by their row of the data.",
    )
    loss_bound: LossBound = None
    levels: Annotated[Count, Field(ge=2, le=MAX_LEVELS)] | None = Field(
        None,
        description="The per-sample bounds round each loss to this many even levels, and pay for "
        "it. By default 2 to 9, more with more runs.",
    )
    top: Annotated[Natural, Field(le=1000)] = Field(
        20, description="How many of the most memorized examples to list."
    )
    delta: Annotated[Delta, Field(ge=1e-12)] = 0.05
    seed: Seed = 0

    @property
    def largest_loss(self) -> float:
        """The unit of the sums. Only the bounds need it to be a true limit."""
        return self.loss_bound or max(1.0, extent(self.losses)[1])

    @property
    def layout(self) -> Layout:
        *leading, runs, pairs = self.masks.shape
        return Layout(math.prod(leading), runs, pairs)

    @property
    def flat(self) -> bool:
        """Whether the losses are in the f-CMI layout."""
        return len(self.losses.shape) == len(self.masks.shape)

    @property
    def steps(self) -> int:
        """The number of gaps between the levels."""
        if self.levels is not None:
            return self.levels - 1
        return min(8, max(1, math.isqrt(self.layout.runs // 10)))

    @property
    def has_classes(self) -> bool:
        if self.predictions is None or not self.predictions.info.integral:
            return False
        least, greatest = extent(self.predictions)
        return greatest - least < MAX_CLASSES


class MemorizedExample(Model):
    """An example whose loss is lower in the runs that trained on it."""

    supersample: int
    pair: int
    column: int
    row: int | None = Field(description="Its row of the data, if `pairs` was given.")
    memorization: float = Field(description="`held_out_loss` less `train_loss`.")
    train_loss: float = Field(description="Its mean loss in the runs that trained on it.")
    held_out_loss: float = Field(description="Its mean loss in the other runs.")
    significant: bool | None = Field(
        description="At `delta`, having searched all the examples; null if the runs cannot tell."
    )
    information: float | None = Field(
        description="Its pair's loss-difference information, in nats; null with too few runs."
    )


class SupersampleAuditResult(AuditResult):
    """The gap between held-out and training loss, bounds on it, and what is memorized."""

    supersamples: int = Field(description="As read from the shape of `masks`.")
    runs: int = Field(description="On each supersample.")
    n: int = Field(description="The pairs in each supersample.")
    train_loss: Estimate = Field(description="On the examples trained on.")
    held_out_loss: Estimate = Field(description="On their partners.")
    gap: Estimate = Field(
        description="Held-out less training loss. Errors are over supersamples if there are "
        "several, and otherwise over runs."
    )
    bounds: dict[str, Bound] = Field(
        description="`f-cmi`, `e-cmi`, `loss-difference`, `pooled`, `binary-kl`, `interpolating`. "
        "Each bounds the size of the gap; `terms.noise_floor` is its reading on shuffled masks."
    )
    best: str | None = Field(description="The name of the smallest bound that applies.")
    memorized: int | None = Field(
        description="How many examples are memorized, significantly at `delta`; null if the runs "
        "cannot tell."
    )
    runs_needed: int = Field(description="The fewest runs that can show an example memorized.")
    most_memorized: list[MemorizedExample] = Field(description="The highest scores first.")
    memorization: Array = Field(
        description="n × 2 for each supersample: every example's score. It is 0 for an example "
        "that was always, or never, trained on."
    )
    significant: Array = Field(
        description="Like `memorization`: 1 if it is significant at `delta`."
    )
    per_row: Table = Field(
        description="Each example's id, `memorization` and `significant`. The id is its `row` if "
        "`pairs` was given, or else its column's name in `losses`, or its place there."
    )
    memorization_curve: Series = Field(description="The score by rank.")
    run_curves: list[Series] = Field(description="The first runs' training and held-out losses.")

    def plots(self) -> dict[str, Plot]:
        return {
            "bounds": self._bounds_plot(),
            "memorization": Plot(
                title="Memorization of each example",
                x_label="Rank of the example",
                y_label="Held-out less training loss",
                series=[self.memorization_curve],
                log_x=True,
            ),
            "runs": Plot(
                title="Loss in each run", x_label="Run", y_label="Mean loss", series=self.run_curves
            ),
        }

    def _bounds_plot(self) -> Plot:
        shown = {name: each for name, each in self.bounds.items() if each.value is not None}
        places = list(range(len(shown)))
        floors = [each.terms["noise_floor"] for each in shown.values()]
        series = [
            Series.bounded("bound", places, list(shown.values())),
            Series(label="noise floor", x=places, y=floors, marked=True),
            Series.level("measured gap", places, self.gap.mean),
        ]
        return Plot(
            title="Bounds and their intervals",
            x_label="",
            y_label="Generalization gap",
            series=series,
            rows=list(shown),
        )


def check(request: SupersampleAuditRequest) -> None:
    """Refuse what is wrong with a request, before any work starts."""
    masks = request.masks.shape
    if len(masks) not in (2, 3):
        raise InvalidInput(
            "masks",
            f"has shape {masks}; give runs × n (one run is 1 × n), or supersamples × runs × n",
            code="wrong_shape",
        )
    _check_table("losses", request.losses.shape, masks)
    check_masks(request.masks)
    check_losses(request.losses, request.largest_loss)
    if request.predictions is not None:
        _check_table("predictions", request.predictions.shape, masks)
    if request.pairs is not None:
        check_pairs(request.pairs, masks)
    _check_size(request.layout)


def _check_table(field: str, shape: tuple[int, ...], masks: tuple[int, ...]) -> None:
    paired, flat = (*masks, 2), (*masks[:-1], 2 * masks[-1])
    if shape in (paired, flat):
        return
    if sorted(shape) in (sorted(paired), sorted(flat)) or shape == (masks[-1], 2 * masks[-2]):
        cause = "the axes of one of them are swapped: runs come first, then pairs, then the column"
    elif len(masks) == 2 and shape == (2 * masks[0], masks[1]):
        cause = "if each run is a column of your tables, set `transpose` on both"
    elif shape == masks:
        cause = "a mask has one entry a pair (the column trained on), not one flag an example"
    elif shape[:-1] in (paired, flat):
        cause = "give one number an example, not one a class; of probabilities, take the argmax"
    else:
        cause = "give every run's figure for both examples of every pair, with the axes in order"
    raise InvalidInput(
        field,
        f"has shape {shape}, but masks of shape {masks} need {paired} or {flat}; {cause}",
        code="wrong_shape",
    )


def _check_size(layout: Layout) -> None:
    if layout.supersamples > MAX_SUPERSAMPLES or layout.supersamples * layout.runs > MAX_RUNS:
        raise InvalidInput(
            "masks",
            f"has {layout.supersamples:,} supersamples of {layout.runs:,} runs; give at most "
            f"{MAX_SUPERSAMPLES:,} supersamples and {MAX_RUNS:,} runs in all. Are the axes "
            "swapped? Pairs come last",
            code="too_many",
        )
    if layout.runs * layout.pairs >= 10**9:
        raise InvalidInput(
            "masks", "has 10⁹ entries or more; audit fewer runs or pairs", code="too_many"
        )


def _seconds_per_pair(request: SupersampleAuditRequest) -> float:
    layout, outcomes = request.layout, 1.0 if request.predictions is None else 1.5
    return layout.supersamples * (_SECONDS_PER_PAIR + layout.runs * outcomes * _SECONDS_PER_ENTRY)


def cost(request: SupersampleAuditRequest) -> Cost:
    """About how much time and memory a request takes."""
    layout = request.layout
    tables = 2 if request.predictions is None else 4
    return Cost(
        0.3 + layout.pairs * _seconds_per_pair(request) + 1e-3 * layout.supersamples,
        3e8 + 8 * (tables + 1) * layout.entries + 360 * layout.supersamples * layout.pairs,
    )


def plan(request: SupersampleAuditRequest) -> Sequence[range]:
    """The ranges of pairs that the shards take."""
    return trial_shards(request.layout.pairs, _seconds_per_pair(request))
