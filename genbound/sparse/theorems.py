"""Theorems 3 and 4 of Mehta and Gray on a trained model, each at the s that suits it best.

Both hold for every s at once, so choosing s is free. The radius is computed from the trained
weights, so it takes a share of δ.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from genbound.bounds.theory.sparse_learning import MODEL_GAP, no_ridge
from genbound.data.arrays import Array
from genbound.fields import Model
from genbound.numerics import round_down, round_up
from genbound.numerics.notation import Floats
from genbound.operations.catalogue import find_bound
from genbound.operations.formula import BoundValues, Check, Premise
from genbound.operations.operation import Progress, no_progress, stage
from genbound.reports.quoting import quote
from genbound.reports.rounding import LowerLimit
from genbound.results import Bound
from genbound.sparse.model import LONGEST_UNIT_ROW, SparseModel
from genbound.sparse.training.targets import Targets

if TYPE_CHECKING:
    from genbound.sparse.analysis.margins import Margins

_EPSILON = math.ulp(1.0)
_ONE_OUTPUT = Premise("one-output", "The task is binary or a regression.")
_NO_INTERCEPT = Premise("no-intercept", "The predictor has no intercept.")
_FIXED_LOSS = Premise("fixed-loss", "The loss was fixed before the training samples were seen.")
_SPARE_ATOM = Premise("spare-atom", "Some atom is left over for the margin to be measured on.")
_NO_COPIES = Premise("no-copies", "No training row repeats another, or repeats are natural.")
_UNLABELED = Premise("unlabeled", "`unlabeled` has n rows, and none of them repeats another row.")
# What the bounds must assume of a request, and is known here.
_ESTABLISHED = {"unit-ball", "lipschitz-loss", "linear-predictor", "lower-bounds", "sparse"}
_MAX_SAMPLES = 1e300


class TheoremReport(Model):
    """A learning bound on the trained model, at the s that suits it best."""

    bound: Bound = Field(description="On the risk less `train_loss`, at the training sample size.")
    sparsity: int | None = Field(None, description="The best s; null if the model is not covered.")
    margin: LowerLimit | None = Field(None, description="A lower bound on the s-margin.")
    incoherence: LowerLimit | None = Field(None, description="A certified lower bound on μ_s.")
    incoherence_2s: LowerLimit | None = Field(None, description="The same for μ_2s, in Theorem 4.")
    train_loss: float | None = Field(
        None, description="The mean ramp loss, or capped squared error, of the training samples."
    )
    samples_to_apply: float | None = Field(
        None,
        description="The least sample size at which the theorem applies, were the margin to stay. "
        "Null if none does: the certified incoherence or the margin is zero.",
    )
    samples_to_be_non_vacuous: float | None = Field(
        None, description="The least at which it also lies below the loss's bound; null likewise."
    )

    def describe(self, name: str) -> str:
        """A sentence for a summary, about the theorem of this name."""
        value, needed = self.bound.value, self.samples_to_be_non_vacuous
        if value is not None and not self.bound.vacuous:
            return f"{name} bounds the gap by {quote(value)}."
        failed = ", ".join(each.name for each in self.bound.conditions if each.holds is False)
        verdict = f"does not apply (it fails on: {failed})" if value is None else "is vacuous"
        if needed:
            verdict += f" and needs {needed:.2g} samples to say anything"
        return f"{name} {verdict}."


@dataclass(frozen=True, eq=False)
class MeasuredModel:
    """A model, and what was measured on its training samples."""

    model: SparseModel
    targets: Targets
    scores: Floats
    margins: "Margins"
    # How many training rows, and how many of the first n rows of `unlabeled`, are copies.
    copies: int
    unlabeled_copies: int = 0
    unlabeled: Array | None = None
    # Regression: the cap on a squared error, if it was given beforehand.
    loss_bound: float | None = None

    @property
    def shrinkage(self) -> float:
        """1/c², where no sample or atom is longer than c: (x/c, D/c, λ/c²) has the same codes."""
        rounding = 1 + (self.model.dictionary.shape[1] + 4) * _EPSILON
        return float(round_down((rounding if self.model.normalize else LONGEST_UNIT_ROW) ** -2))


def evaluate_theorems(
    evidence: MeasuredModel, delta: float, candidates: int, progress: Progress = no_progress
) -> tuple[TheoremReport, TheoremReport]:
    """Theorem 3, then Theorem 4."""
    from genbound.sparse.analysis.incoherence import certify_incoherence

    scope = _scope(evidence)
    if not all(check.holds for check in scope):
        return _not_covered("overcomplete", scope), _not_covered("dimension-free", scope)
    fields = _fields(evidence) | {"delta": delta, "candidates": candidates}
    dimension = evidence.model.dictionary.shape[1]
    second, both = _second_sample(evidence, stage(progress, 0, 0.6))
    third = _Theorem("overcomplete", fields | {"dimension": dimension}, evidence, evidence.margins)
    fourth = _Theorem("dimension-free", fields, evidence, both)
    quick = certify_incoherence(evidence.model.dictionary)
    sizes = {third.best(quick)["sparsity"], 2 * fourth.best(quick)["sparsity"]}
    progress(0.7)
    incoherence = certify_incoherence(evidence.model.dictionary, sorted(map(int, sizes)))
    copies = evidence.copies
    cure = f"Drop the {copies:,} training rows that repeat another, or set `natural_repeats`."
    first = _NO_COPIES.check(copies == 0, cure)
    return third.report(incoherence, [first]), fourth.report(incoherence, [first, second])


def _scope(evidence: MeasuredModel) -> list[Check]:
    model = evidence.model
    assert model.predictor is not None
    task = model.predictor.task
    return [
        _ONE_OUTPUT.check(task != "multiclass", "Give `positive_label`."),
        _NO_INTERCEPT.check(not model.predictor.intercept.any(), "Set `intercept` to false."),
        no_ridge(model.l2),
        model.mode.is_plain(),
        _FIXED_LOSS.check(
            task != "regression" or evidence.loss_bound is not None, "Give `loss_bound`."
        ),
        _SPARE_ATOM.check(len(model.dictionary) > 1, "Use more `atoms`."),
    ]


def _not_covered(name: str, checks: list[Check]) -> TheoremReport:
    figures = BoundValues(value=math.nan, quantity=MODEL_GAP, trivial=1.0, checks=checks)
    return TheoremReport(bound=figures.bound(find_bound(name).source))


def _fields(evidence: MeasuredModel) -> dict[str, Any]:
    """The fields of a bound's request that do not depend on s."""
    model, cap = evidence.model, evidence.loss_bound
    assert model.predictor is not None
    atoms = len(model.dictionary)
    norm = round_up(float(np.linalg.norm(model.predictor.weights)), (atoms + 4) * _EPSILON)
    return {
        "n": len(evidence.scores),
        "atoms": atoms,
        "l1": model.l1 * evidence.shrinkage,
        "radius": max(float(norm), 1.0),
        "radius_from_data": True,
        "loss_bound": cap or 1.0,
        # min(e², b) is steepest at e = √b. The ramp loss has slope 1.
        "lipschitz": float(round_up(2 * math.sqrt(cap))) if cap else 1.0,
    }


def _train_loss(evidence: MeasuredModel) -> float:
    scores, values = evidence.scores[:, 0], evidence.targets.values
    if evidence.loss_bound is not None:
        return float(np.minimum((scores - values) ** 2, evidence.loss_bound).mean())
    return float(np.clip(1 - (2 * values - 1) * scores, 0, 1).mean())


def _second_sample(evidence: MeasuredModel, progress: Progress) -> tuple[Check, "Margins"]:
    """Whether Theorem 4 has its second sample, and the margins over it and the first."""
    from genbound.sparse.training.scoring import score_with_margins

    count, samples, model = len(evidence.scores), evidence.unlabeled, evidence.model
    cure = f"Give {count:,} fresh rows as `unlabeled`"
    if samples is None:
        return _UNLABELED.check(False, cure + "."), evidence.margins
    rows = np.arange(min(count, samples.shape[0]))
    repeats = evidence.unlabeled_copies
    cure += f"; it has {len(rows):,}, of which {repeats:,} are repeats."
    margins = score_with_margins(model, samples, rows, progress)[1]
    check = _UNLABELED.check(len(rows) == count and not repeats, cure)
    return check, evidence.margins.join(margins)


@dataclass(frozen=True, eq=False)
class _Theorem:
    """One learning bound, with all its fields but those that depend on s."""

    name: str
    fields: Mapping[str, Any]
    evidence: MeasuredModel
    margins: "Margins"

    def columns(self, incoherence: Floats) -> dict[str, Floats]:
        """The fields that depend on s, for each s from the sparsity on that leaves an atom out."""
        atoms, shrinkage = len(self.margins.margins), self.evidence.shrinkage
        sizes = np.arange(min(max(self.margins.sparsity, 1), atoms - 1), atoms)
        incoherence = np.minimum(incoherence * shrinkage, 1.0)
        columns = {
            "sparsity": sizes.astype(np.float64),
            "margin": self.margins.margins[sizes] * shrinkage,
            "incoherence": incoherence[sizes],
        }
        if self.name == "dimension-free":
            columns["incoherence_2s"] = incoherence[np.minimum(2 * sizes, atoms)]
        return columns

    def figures(self, columns: Mapping[str, Any]) -> BoundValues:
        """The bound for each s in `columns`."""
        operation = find_bound(self.name)
        first = {name: float(np.ravel(column)[0]) for name, column in columns.items()}
        request = operation.request.parse(first | dict(self.fields))
        with np.errstate(all="ignore"):
            return operation.formula(request.numeric(columns))

    def least_samples(self, columns: Mapping[str, Any]) -> Floats:
        """For each s, the n from which the bound applies and is not vacuous; else infinity."""

        def useful(count: Floats) -> Any:
            figures = self.figures({**columns, "n": count})
            return figures.applies & (figures.value < figures.trivial)

        low = np.ones(np.shape(columns["sparsity"]))
        high = low * _MAX_SAMPLES
        for _ in range(70):
            middle = np.round(np.sqrt(low) * np.sqrt(high))
            enough = useful(middle)
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        return np.where(useful(high), high, np.inf)

    def best(self, incoherence: Floats) -> dict[str, float]:
        """The s with the least bound; if none applies, the s that needs the fewest samples."""
        columns = self.columns(incoherence)
        figures = self.figures(columns)
        values = np.where(figures.applies, figures.value, np.inf)
        chosen = np.lexsort([self.least_samples(columns), values])[0]
        return {name: float(column[chosen]) for name, column in columns.items()}

    def report(self, incoherence: Floats, further: list[Check]) -> TheoremReport:
        """The bound at its best s, subject also to the `further` checks."""
        best = self.best(incoherence)
        operation = find_bound(self.name)
        figures = operation.figures(**self.fields, **best)
        known = [each.check(True, "") for each in figures.assumed if each.name in _ESTABLISHED]
        found = replace(
            figures,
            checks=[*further, *figures.checks, *known],
            assumed=[each for each in figures.assumed if each.name not in _ESTABLISHED],
            # The bound's own alternative is for n held-out samples, which this job does not have.
            alternatives=(),
        ).bound(operation.source)
        useful = float(self.least_samples({name: np.array([x]) for name, x in best.items()})[0])
        reachable = math.isfinite(useful)
        return TheoremReport(
            bound=found,
            sparsity=int(best["sparsity"]),
            margin=best["margin"],
            incoherence=best["incoherence"],
            incoherence_2s=best.get("incoherence_2s"),
            train_loss=_train_loss(self.evidence),
            samples_to_apply=found.terms["n_needed"] if reachable else None,
            samples_to_be_non_vacuous=useful if reachable else None,
        )
