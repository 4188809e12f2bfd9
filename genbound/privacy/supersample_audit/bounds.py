"""The six supersample bounds, with their conditions, intervals and noise floors."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from genbound.bounds.premises.verdicts import are_zero_one
from genbound.bounds.theory.information import EXPECTED_GAP
from genbound.numerics import Values, kl_lower, kl_upper, round_up
from genbound.numerics.monte_carlo import trial_generator
from genbound.numerics.notation import LN2, Floats
from genbound.operations.formula import AlternativeValue, BoundValues, Check, Premise
from genbound.operations.operation import Part
from genbound.privacy.supersample import MIN_RUNS, table_information
from genbound.privacy.supersample_audit import tally
from genbound.privacy.supersample_audit.schema import SupersampleAuditRequest
from genbound.privacy.supersample_audit.tally import NATS, PLUG_IN, ROOT, SHUFFLED, WHOLE
from genbound.results import Bound

# Fair masks fail a check with a chance of at most e to the minus this, 10⁻⁹.
SURPRISE = 9 * math.log(10)

_HELLSTROM = "Hellström and Durisi 2022, A New Family of Generalization Bounds Using Samplewise Evaluated CMI"  # noqa: E501
_WANG = "Wang and Mao 2023, Tighter Information-Theoretic Generalization Bounds from Supersamples"
_SOURCES = {
    "f-cmi": "Harutyunyan, Raginsky, Ver Steeg and Galstyan 2021, Information-theoretic "
    "generalization bounds for black-box learning algorithms",
    "e-cmi": _HELLSTROM,
    "loss-difference": _WANG,
    "pooled": _WANG + "; applied to a pair drawn at random, keeping the loss spread",
    "binary-kl": _HELLSTROM,
    "interpolating": _HELLSTROM,
}

ASSUMED = (
    Premise(
        "independent-examples",
        "The examples are independent draws from one distribution, paired at random.",
    ),
    Premise(
        "only-members-used",
        "Each run saw only its members: the ghosts played no part in preprocessing, tuning or "
        "early stopping.",
    ),
)
_FAIR = Premise("fair-masks", "The masks are fair coins.")
_ENOUGH = Premise("enough-runs", f"Each supersample has at least {MIN_RUNS} runs.")
_FRESH = Premise("fresh-masks", "Each run has a mask of its own.")
_CLASSES = Premise("predicted-classes", "The predictions are classes.")
_HAS_RANGE = Premise("known-range", "`loss_bound` is given, or every loss is 0 or 1.")
_INTERPOLATES = Premise(
    "zero-training-loss", "Every run has zero loss on every example that it was trained on."
)


@dataclass(frozen=True)
class BoundEstimate:
    """In units of the loss bound. The first axis of every array runs over the supersamples."""

    # Column 0 is from the whole table; each other column leaves out a run, or a group of runs.
    figures: Floats
    floor: Floats
    rounding: Floats
    information: Floats
    # The most that the figure can be, if this share of all runs were to reveal every mask.
    with_revealing_runs: Callable[[float], Floats]
    # Further figures in the units of the loss.
    terms: dict[str, Floats] = field(default_factory=dict)

    @property
    def value(self) -> float:
        return float(self.figures[:, 0].mean())

    def uncertainty(self, runs: int, delta: float) -> tuple[float, list[float]]:
        """The standard error and the interval, from two `runs` or more in all."""
        tables, groups = len(self.figures), self.figures.shape[1] - 1
        # The jackknife's variance within each supersample.
        variance = (groups - 1) * float(self.figures[:, 1:].var(axis=1).mean())
        if tables > 1:
            variance = max(variance, float(self.figures[:, 0].var(ddof=1)))
        error = math.sqrt(variance / tables)
        reach = -float(stdtrit((tables if tables > 1 else groups) - 1, delta / 2)) * error
        # A kind of run that none of these happens to be may still have this chance.
        unseen = 1 - (delta / 2) ** (1 / runs)
        low = max(0.0, 1 - 2 * unseen) * max(0.0, self.value - float(self.floor.mean()) - reach)
        high = float((self.with_revealing_runs(unseen) + self.rounding).mean())
        return error, [low, max(high, self.value) + reach]


def _mixed(seen: Floats, most: Values, share: float) -> Floats:
    """By convexity, the information of a mixture of runs is at most this mixture."""
    mixed: Floats = (1 - share) * seen + share * most
    return mixed


class PerSample:
    """The bounds that measure each pair's information across the runs. Needs two runs or more."""

    def __init__(self, sums: Part, pairs: int) -> None:
        self.means = sums["per_sample"] / pairs
        by_run = sums["by_run"] / pairs
        whole, runs = by_run.sum(axis=-1, keepdims=True), by_run.shape[-1]
        losses = np.concatenate([whole / runs, (whole - by_run) / (runs - 1)], axis=-1)
        self.train = np.clip(losses[:, tally.ROUNDED_MEMBER], 0, 1)
        self.held_out = np.clip(losses[:, tally.ROUNDED_GHOST], 0, 1)
        gap = losses[:, tally.GHOST] - losses[:, tally.MEMBER]
        # The gap is that of the rounded loss, which the theorems bound, plus that of the remainder.
        self.rounding = np.abs(gap - (self.held_out - self.train))
        self.with_spread = np.sqrt(2 * sums["spread"] * sums["information"]).mean(axis=1)
        self.with_spread += self.rounding[:, 0]

    def root(self, outcome: int) -> BoundEstimate:
        """mean √(2·I(Xᵢ; Jᵢ)): Corollary 1, eq. 22, with the outcome in place of the model."""
        roots, nats = self.means[:, outcome, ROOT], self.means[:, outcome, NATS]

        def revealing(share: float) -> Floats:
            by_mean = np.sqrt(2 * _mixed(nats[:, WHOLE], LN2, share))
            return np.minimum(by_mean, roots[:, WHOLE] + math.sqrt(2 * share * LN2))

        reading = self._reading(roots[:, WHOLE:], roots[:, SHUFFLED], nats, revealing)
        return replace(reading, terms={"plug_in": roots[:, PLUG_IN]})

    def binary_kl(self) -> BoundEstimate:
        """kl(L̂ ‖ (L̂ + risk)/2) ≤ the mean e-CMI."""
        nats, centre = self.means[:, tally.LOSSES, NATS], (self.train + self.held_out)[:, 0] / 2

        def revealing(share: float) -> Floats:
            # The unseen runs may have any training loss.
            trains = _mixed(self.train[:, 0], np.linspace(0, 1, 9)[:, None], share)
            most: Floats = _kl_reach(trains, _mixed(nats[:, WHOLE], LN2, share)).max(axis=0)
            return most

        floor = _kl_reach(centre, nats[:, SHUFFLED])
        return self._reading(_kl_reach(self.train, nats[:, WHOLE:]), floor, nats, revealing)

    def interpolating(self) -> BoundEstimate:
        """risk ≤ the mean e-CMI / ln 2, if no training example has a loss."""
        nats = self.means[:, tally.LOSSES, NATS]
        bits = nats / LN2
        revealing = partial(_mixed, bits[:, WHOLE], 1.0)
        return self._reading(bits[:, WHOLE:], bits[:, SHUFFLED], nats, revealing)

    def _reading(
        self, figures: Floats, floor: Floats, nats: Floats, revealing: Callable[[float], Floats]
    ) -> BoundEstimate:
        rounding = self.rounding
        return BoundEstimate(figures + rounding, floor, rounding[:, 0], nats[:, WHOLE], revealing)


def _kl_reach(train: Floats, nats: Floats) -> Floats:
    """The farthest risk on either side, so that accuracies or reversed masks cannot shrink it."""
    above = np.minimum(2 * (kl_upper(train, nats) - train), 1 - train)
    below = np.minimum(2 * (train - kl_lower(train, nats)), train)
    reach: Floats = np.maximum(above, below)
    return reach


def _pooled(request: SupersampleAuditRequest, sums: Part) -> BoundEstimate:
    """√(2·E[ΔL²]·I(ΔL; J)), the pair being drawn at random: the difference alone is seen."""
    reach, step = tally.pooled_steps(request)
    squares = np.square(np.arange(-reach, reach + 1) * step)
    counts, remainders = _with_groups_left_out(sums["pooled"]), sums["pooled_rounding"]
    sizes = np.maximum(counts.sum(axis=(-2, -1)), 1)
    spread, nats = counts.sum(axis=-1) @ squares / sizes, table_information(counts)
    rounding = np.abs(_with_groups_left_out(remainders)) / sizes
    generator = trial_generator(request.seed, "pooled")
    draws = max(1, 200 // len(counts))
    shuffled = np.array([_shuffled_root(table, draws, generator) for table in counts[:, 0]])
    return BoundEstimate(
        np.sqrt(2 * spread * nats) + rounding,
        np.sqrt(spread[:, 0]) * shuffled,
        rounding[:, 0],
        nats[:, 0],
        lambda share: np.sqrt(
            2 * _mixed(spread[:, 0], 1.0, share) * _mixed(nats[:, 0], LN2, share)
        ),
        {"root_mean_square_difference": np.sqrt(spread[:, 0])},
    )


def _with_groups_left_out(groups: NDArray[Any]) -> NDArray[Any]:
    whole = groups.sum(axis=1, keepdims=True)
    return np.concatenate([whole, whole - groups], axis=1)


def _shuffled_root(counts: NDArray[Any], draws: int, generator: np.random.Generator) -> float:
    """The mean of √(2·I) when the masks are dealt to the outcomes at random."""
    sizes = counts.sum(axis=1)
    ones = generator.multivariate_hypergeometric(sizes, counts[:, 1].sum(), draws)
    return float(np.sqrt(2 * table_information(np.stack([sizes - ones, ones], axis=-1))).mean())


def supersample_bounds(request: SupersampleAuditRequest, sums: Part) -> dict[str, Bound]:
    """Each information bound on the expected gap, by its name."""
    each = cache(lambda: PerSample(sums, request.layout.pairs))
    fair, *enough = _mask_checks(request, sums)
    has_range = _HAS_RANGE.check(
        request.loss_bound is not None or are_zero_one(request.losses),
        "The losses are not all 0 or 1, so give `loss_bound`, the most that one can ever be.",
    )
    per_sample = [has_range, fair, *enough]
    interpolates = _INTERPOLATES.check(
        not sums["by_run"][:, tally.MEMBER].any(),
        "Use the binary-kl bound, which allows for a training loss.",
    )
    recipes: dict[str, tuple[list[Check], Callable[[], BoundEstimate]]] = {
        "f-cmi": ([*per_sample, _has_classes(request)], lambda: each().root(tally.PREDICTIONS)),
        "e-cmi": (per_sample, lambda: each().root(tally.LOSSES)),
        "loss-difference": (per_sample, lambda: each().root(tally.DIFFERENCE)),
        "pooled": ([has_range, fair], lambda: _pooled(request, sums)),
        "binary-kl": (per_sample, lambda: each().binary_kl()),
        "interpolating": ([*per_sample, interpolates], lambda: each().interpolating()),
    }
    found = {name: _figures(request, sums, *recipe) for name, recipe in recipes.items()}
    if found["loss-difference"].applies:
        note = "mean √(2·E[ΔLᵢ²]·I(ΔLᵢ; Jᵢ)): a pair whose two losses agree costs nothing."
        tighter = each().with_spread.mean() * request.largest_loss
        found["loss-difference"].alternatives = [
            AlternativeValue("with-loss-spread", tighter, note)
        ]
    return {name: figures.bound(_SOURCES[name]) for name, figures in found.items()}


def _figures(
    request: SupersampleAuditRequest,
    sums: Part,
    checks: list[Check],
    read: Callable[[], BoundEstimate],
) -> BoundValues:
    layout, scale = request.layout, request.largest_loss
    scope = " on this supersample, over random masks" if layout.supersamples == 1 else ""
    figures = BoundValues(
        value=math.nan,
        quantity=EXPECTED_GAP + scope,
        trivial=scale,
        assumed=ASSUMED,
        checks=checks,
        estimated=True,
    )
    if not figures.applies:
        return figures
    reading, runs = read(), layout.supersamples * layout.runs
    # The interpolating bound can equal the gap, which rounding error must not undercut.
    value = round_up(reading.value, 1e-10)
    if runs > 1:
        error, (low, high) = reading.uncertainty(runs, request.delta)
        figures.standard_error = error * scale
        figures.interval = [low * scale, round_up(high, 1e-10) * scale]
    train = sums["by_run"][:, tally.MEMBER].sum() / layout.entries
    losses = {"noise_floor": reading.floor, "rounding": reading.rounding, "risk": train + value}
    terms = {name: np.mean(term) * scale for name, term in (losses | reading.terms).items()}
    terms["information"] = reading.information.mean()
    return replace(figures, value=value * scale, terms=terms)


def has_fair_masks(request: SupersampleAuditRequest, sums: Part) -> bool:
    """Whether the masks look like fair coins, drawn afresh for each run."""
    fair, _, fresh = _mask_checks(request, sums)
    return bool(fair.condition.holds and fresh.condition.holds)


def _mask_checks(request: SupersampleAuditRequest, sums: Part) -> list[Check]:
    runs, count = request.layout.runs, sums["ones"].size
    share = float(sums["ones"].sum()) / request.layout.entries
    imbalance = float(np.square(2 * sums["ones"] - runs).sum()) / runs
    use_plan = "Train on the masks of `supersample-plan`."
    return [
        # Hoeffding's inequality, however the runs depend on one another.
        _FAIR.check(
            2 * count * (share - 0.5) ** 2 <= SURPRISE,
            f"{share:.1%} of the masks are 1. {use_plan}",
        ),
        _ENOUGH.check(
            runs >= MIN_RUNS,
            f"Train {MIN_RUNS - runs} more runs for the others.",
        ),
        # The tail of χ², by Laurent and Massart 2000, Lemma 1.
        _FRESH.check(
            imbalance <= count + 2 * math.sqrt(count * SURPRISE) + 2 * SURPRISE,
            f"The runs repeat one another's masks. {use_plan}",
        ),
    ]


def _has_classes(request: SupersampleAuditRequest) -> Check:
    cure = "Give `predictions`."
    if request.predictions is not None:
        cure = (
            "`predictions` holds probabilities, scores or very large numbers. Give the predicted "
            "classes, numbered from 0; for regression use the bounds from losses."
        )
    return _CLASSES.check(request.has_classes, cure)
