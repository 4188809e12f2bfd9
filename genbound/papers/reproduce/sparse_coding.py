"""The claims of the paper on predictive sparse coding."""

from typing import Any

import numpy as np

from genbound.bounds.sweeps.table import SweepTable
from genbound.bounds.theory.inputs import SPARSE_PAPER
from genbound.papers.margin_study import Cell, MarginStudyResult
from genbound.papers.reproduce.claims import (
    Criterion,
    Evidence,
    Paper,
    PaperClaim,
    at_least,
    at_most,
    decays,
    exponent,
    ratios,
    stays_below,
)
from genbound.results import Plot, Series
from genbound.sparse.sparse_encode import SparseEncodeResult
from genbound.sparse.sparse_train.schema import SparseTrainResult
from genbound.sparse.stability.schema import SparseStabilityResult

_L1 = 0.1
_ONE_ATOM = "run sparse-encode --local samples='[[1]]' dictionary='[[1]]' l1={}"
_DIGITS = "--local samples.dataset=digits samples.array=x normalize=true"
_ENCODE = f"run sparse-encode {_DIGITS} l1={_L1} dictionary=@{{}}/dictionary.npy"
_LEARNING = "atoms=50 sparsity=5 incoherence=0.5 margin=0.02 l1=0.1 radius=2"
_LARGE_N = "--over n=1e8:1e14:13:log"
# The paper puts no figures to these words, so these are ours. The margins are shares of λ.
_FEW_ATOMS, _NON_TRIVIAL, _MODERATE = 10, 0.01, 0.1


def _changed_dictionary(l1: float, folder: str, l2: float = 0) -> list[str]:
    """Learning again with a slightly different λ gives a slightly different dictionary."""
    learn = f"run dictionary-learn {_DIGITS} atoms=32 steps=50"
    return [
        f"{learn} l1={_L1} --save first",
        f"{learn} l1={l1} --save {folder}",
        f"run sparse-stability {_DIGITS} l1={_L1} l2={l2} dictionary=@first/dictionary.npy "
        f"second_dictionary=@{folder}/dictionary.npy",
    ]


def _equation_1(printed: SparseEncodeResult, halved: SparseEncodeResult) -> Evidence:
    def check(result: SparseEncodeResult) -> Criterion:
        correlation = 1 - result.codes.dense().item()
        what = "distance from λ of the used atom's correlation with the residual"
        return at_most(what, abs(correlation - _L1), 1e-9)

    return Evidence([check(printed)], [check(halved)])


def _equation_2(table: SweepTable) -> Evidence:
    return Evidence([decays("the bound", table.grid["n"], table.value, 0.5)])


def _moves_as_promised(result: Any, radius: str, movement: str | None) -> list[Criterion]:
    """A theorem's movement is given at its radius, and is in proportion below it."""
    change, radii = result.change, getattr(result, radius).dense()
    covered = radii >= change.distance
    if movement is None:
        limits = change.movement_bound.dense()[covered]
    else:
        limits = getattr(result, movement).dense()[covered] * change.distance / radii[covered]
    strayed = np.count_nonzero(change.stayed.dense()[covered] == 0)
    checks = [at_least(f"codes covered at a change of {change.distance:.2g}", covered.sum(), 100)]
    if covered.any():
        moved = change.moved.dense()[covered]
        checks.append(at_most("of those, codes that took up an atom ruled out", int(strayed), 0))
        checks.append(stays_below("a code's movement ÷ its bound", moved, limits))
    return checks


def _theorem_1(*answers: Any) -> Evidence:
    return Evidence(_moves_as_promised(answers[-1], "published_radius", "published_movement"))


def _theorem_2(*answers: Any) -> Evidence:
    *_, result, first, second = answers
    covered = result.restricted_radius.dense() >= result.change.distance
    differs = ((first.codes.dense() != 0) != (second.codes.dense() != 0)).any(axis=1)
    checks = _moves_as_promised(result, "restricted_radius", "restricted_movement")
    changed = int(np.count_nonzero(differs & covered))
    return Evidence([*checks, at_most("covered codes that gained or lost any atom", changed, 0)])


def _elastic_net(*answers: Any) -> Evidence:
    return Evidence(_moves_as_promised(answers[-1], "radius", None))


def _largest_change(table: SweepTable, label: str, bounds: list[float | None]) -> Series:
    """For each margin, the largest perturbation at which there is a bound."""
    largest: dict[float, float] = {}
    for margin, change, bound in zip(*table.grid.values(), bounds, strict=True):
        if bound is not None:
            largest[margin] = max(change, largest.get(margin, 0))
    return Series(label=label, x=list(largest), y=list(largest.values()))


def _conjecture(table: SweepTable, *answers: Any) -> Evidence:
    result: SparseStabilityResult = answers[-1]
    linear = _largest_change(table, "linear radius", table.alternatives["linear-radius"])
    power = exponent(linear.x, linear.y)
    checks = [
        at_most("the proved radius goes as the margin to the power", power, 1.05),
        at_least("median radius of real codes ÷ Theorem 1's", result.median_ratio, 10),
        *_moves_as_promised(result, "radius", None),
    ]
    plot = Plot(
        title="The change of the dictionary that a code withstands",
        x_label="margin",
        y_label="radius",
        series=[linear, _largest_change(table, "Theorem 1", table.value)],
        log_x=True,
        log_y=True,
    )
    return Evidence(checks, plots=[plot, result.plots()["radii"]])


def _learning_bound(table: SweepTable) -> Evidence:
    rate = decays("the proved bound", table.grid["n"], table.value, 0.5)
    what = "the proved bound ÷ the paper's formula"
    excess = np.max(ratios(table.value, table.published))
    return Evidence(
        [rate, stays_below(what, table.value, table.published)],
        [rate, at_most(f"{what}, at its largest", excess, 1.5)],
        [table.plots()["value"]],
    )


def _incoherence(result: SparseTrainResult) -> Evidence:
    checks = [
        at_least("certified incoherence of s atoms", result.overcomplete.incoherence, 1e-3),
        at_least("certified incoherence of 2s atoms", result.dimension_free.incoherence_2s, 1e-3),
    ]
    return Evidence(checks)


def _reaches(cell: Cell, atoms: int, share: float) -> bool:
    return cell.margins[min(atoms, cell.atoms - 1)] >= share * cell.l1


def _margins(*studies: MarginStudyResult) -> Evidence:
    cells = [cell for study in studies for cell in study.cells]
    counts = {
        f"dictionaries with a margin of {_NON_TRIVIAL:g}·λ by s + {_FEW_ATOMS}": sum(
            _reaches(cell, cell.sparsity + _FEW_ATOMS, _NON_TRIVIAL) for cell in cells
        ),
        f"dictionaries with a margin of {_MODERATE:g}·λ by 2s": sum(
            _reaches(cell, 2 * cell.sparsity, _MODERATE) for cell in cells
        ),
    }
    return Evidence(
        [at_least(what, count, len(cells)) for what, count in counts.items()],
        [at_least(what, count, 0.75 * len(cells)) for what, count in counts.items()],
        [study.plots()[f"atoms-{study.cells[0].atoms}"] for study in studies],
    )


def _margin_study(figure: int, digits: str) -> PaperClaim:
    study = f"run margin-study --local train=@{digits.lower()}-train.npz"
    return PaperClaim(
        name=f"sparse-figure-{figure}",
        place=f"§6, Figure {figure}",
        statement=f"Trained on {digits} to tell 4 from the other digits, a dictionary has a "
        "non-trivial margin a few atoms past the sparsity s, and a moderate one at 2s.",
        correction="That goes for most sizes and penalties, not for all. The paper names neither "
        "its penalties nor a level for these margins; the ones used here are ours.",
        requests=[f"{study} atoms='[{atoms}]'" for atoms in (50, 100, 200, 400)],
        judge=_margins,
    )


_CLAIMS = [
    PaperClaim(
        name="sparse-equation-1",
        place="Eq. 1",
        statement="A code minimises ‖x − Dz‖² + λ‖z‖₁, and an atom that it uses has correlation λ "
        "with the residual, as the margin and the proofs assume.",
        correction="The squared error needs a factor ½. genbound has it, so the first request "
        "halves λ to get the printed objective.",
        requests=[_ONE_ATOM.format(_L1 / 2), _ONE_ATOM.format(_L1)],
        judge=_equation_1,
    ),
    PaperClaim(
        name="sparse-equation-2",
        place="Eq. 2",
        statement="The gap of the coding objective itself falls about as 1/√n, in any dimension.",
        requests=[f"sweep reconstruction atoms=50 l1=0.1 {_LARGE_N}"],
        judge=_equation_2,
    ),
    PaperClaim(
        name="sparse-theorem-1",
        place="Theorem 1",
        statement="If the dictionary changes by less than margin²·λ/43, a code stays sparse, and "
        "moves at most in proportion to the change.",
        requests=_changed_dictionary(0.10000001, "near"),
        judge=_theorem_1,
    ),
    PaperClaim(
        name="sparse-theorem-2",
        place="Theorem 2",
        statement="If no atom is close to entering or leaving a code, it keeps exactly its atoms, "
        "under a change that is linear in that distance.",
        requests=[
            *_changed_dictionary(0.10000001, "near"),
            *(_ENCODE.format(folder) for folder in ("first", "near")),
        ],
        judge=_theorem_2,
    ),
    PaperClaim(
        name="sparse-theorem-3",
        place="Theorem 3, Appendix D",
        statement="With d features and k atoms, a predictor on the codes has a gap of about "
        "√(dk/n), by the formula that ends the proof.",
        correction="The proof supports only a somewhat larger figure: it covers the dictionaries "
        "too coarsely, and uses the wrong base for a logarithm. The rate stands.",
        requests=[f"sweep overcomplete dimension=20 {_LEARNING} {_LARGE_N}"],
        judge=_learning_bound,
    ),
    PaperClaim(
        name="sparse-theorem-4",
        place="Theorem 4, §5.2",
        statement="Given a second, unlabeled sample, the gap is about √(k²s/n) in any dimension, "
        "by the formula that ends the proof.",
        correction="The proof supports only a somewhat larger figure: besides the holes of Theorem "
        "3, two of its constants are too small. The rate stands.",
        requests=[f"sweep dimension-free incoherence_2s=0.25 {_LEARNING} {_LARGE_N}"],
        judge=_learning_bound,
    ),
    PaperClaim(
        name="sparse-incoherence",
        place="§2.2, on conditions",
        statement="A learned dictionary's incoherence stays away from zero. It is tried on USPS "
        "with 50 atoms.",
        requests=["run sparse-train --local train=@usps-train.npz positive_label=4 atoms=50"],
        judge=_incoherence,
    ),
    PaperClaim(
        name="sparse-elastic-net",
        place="§2.2, on the elastic net",
        statement="With a penalty on the code's squared norm as well, guarantees need no "
        "incoherence. The paper proves none; this tries the stability that they would rest on.",
        requests=_changed_dictionary(0.1001, "far", l2=0.05),
        judge=_elastic_net,
    ),
    _margin_study(4, "USPS"),
    _margin_study(5, "MNIST"),
    PaperClaim(
        name="sparse-conjecture",
        place="§7, the conjecture",
        statement="The change that a code withstands should be linear in its margin, not "
        "quadratic. genbound proves such a radius, which also depends on the code's atoms.",
        requests=[
            "sweep lasso-stability l1=0.1 sparsity=5 incoherence=0.5 --over margin=1e-4:0.1:7:log "
            "--over perturbation=1e-12:0.1:221:log",
            *_changed_dictionary(0.1001, "far"),
        ],
        judge=_conjecture,
    ),
]

PAPER = Paper(
    title=SPARSE_PAPER,
    authors="Mehta and Gray, 2012",
    link="https://arxiv.org/abs/1202.4050",
    terms="A code z writes a sample x as a sum of a few atoms of a dictionary D; a larger penalty "
    "λ makes them fewer. The sparsity s is the most atoms in a code. The margin is how far the "
    "other atoms are from entering it. The incoherence is how far any s atoms are from dependent.",
    claims=_CLAIMS,
)
