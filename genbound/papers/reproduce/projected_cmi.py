"""The claims of the paper on CMI bounds by projection and quantization."""

from itertools import pairwise

import numpy as np

from genbound.bounds.sweeps.table import SweepTable
from genbound.bounds.theory.inputs import CMI_PAPER
from genbound.papers.convex_simulation.schema import ConvexSimulationResult
from genbound.papers.recall_game.schema import RecallGameResult
from genbound.papers.reproduce import real_network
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
from genbound.papers.subspace_train.schema import SubspaceTrainResult
from genbound.results import Bound

_CONVEX = "run convex-simulation --local problem={} n=8,16,32,64,128 trials=200"
_LINEAR = _CONVEX.format("linear")
# D = n⁴·ln n, as in the counter-examples. 2303 and 3454 are Theorem 6's subspaces, 500·ln n.
_SMALL_GAME = "run recall-game --local n=100 dimension=4.6e8 subspace=10,100,300,2303 trials=600"
_LARGE_GAME = "run recall-game --local n=1000 dimension=6.9e12 subspace=10,30,100,3454 trials=200"
_SHRINKING = "run recall-game --local n=100 dimension=1e6 bias=0.5 subspace=10,30,100 trials=2000"
_DIGITS = "run subspace-train --local data.dataset=digits labels=4,9 n=180 trials=100"
_LARGE_N = "--over n=1e6:1e12:13:log"
# How many standard errors a simulated figure may stray.
_ERRORS = 3


def _gap_below(result: ConvexSimulationResult, name: str, words: str) -> Criterion:
    bounds = [getattr(point, name).value for point in result.points]
    return stays_below(f"true gap ÷ {words}", [p.gap.mean for p in result.points], bounds)


def _theorem_1(result: ConvexSimulationResult) -> Evidence:
    new, old = zip(*((p.theorem_1.value, p.classical.value) for p in result.points), strict=True)
    checks = [
        _gap_below(result, "theorem_1", "Theorem 1"),
        stays_below("Theorem 1 ÷ the classical bound", new, old),
    ]
    return Evidence(checks, plots=[result.plots()["bounds"]])


def _corollary_1(result: ConvexSimulationResult) -> Evidence:
    forms = {"corollary_1": "eq. 22", "corollary_1_conditioned": "eq. 23"}
    return Evidence([_gap_below(result, name, words) for name, words in forms.items()])


def _theorem_2(result: ConvexSimulationResult) -> Evidence:
    points = result.points
    sizes, classical = [p.n for p in points], [p.classical.value for p in points]
    revealed = min(p.raw_cmi.floor.mean / p.raw_cmi.ceiling for p in points)
    checks = [
        at_least("least share of the membership bits that the model reveals", revealed, 0.5),
        at_least("the classical bound goes as n to the power", exponent(sizes, classical), -0.05),
        decays("the true gap", sizes, [p.gap.mean for p in points], 0.5),
    ]
    return Evidence(checks, plots=[result.plots()["cmi"]])


def _root_n(result: ConvexSimulationResult) -> Evidence:
    points = result.points
    proved, printed = ([getattr(p.closed_form, f) for p in points] for f in ("value", "published"))
    checks = [
        _gap_below(result, "closed_form", "the proved bound"),
        stays_below("the proved bound ÷ the paper's", proved, printed),
        decays("Theorem 1", [p.n for p in points], [p.theorem_1.value for p in points], 0.5),
    ]
    return Evidence(checks)


def _theorem_7(result: ConvexSimulationResult, table: SweepTable) -> Evidence:
    checks = [
        _gap_below(result, "theorem_1", "Theorem 1"),
        decays("the proved bound", table.grid["n"], table.value, 0.25),
    ]
    return Evidence(checks, plots=[table.plots()["value"]])


def _theorem_4(game: RecallGameResult) -> Evidence:
    soundness, allowed = game.raw.traces.soundness, game.dummy.probability
    allowed += _ERRORS * (soundness.standard_error or 0)
    checks = [
        at_least("share of the members recalled", game.raw.recall.mean, 0.5),
        at_least("chance of recalling them", game.raw.traces.probability.mean, 1 / 3),
        at_most("chance of accusing any non-member", soundness.mean, allowed),
    ]
    return Evidence(checks)


def _theorem_5(table: SweepTable, game: RecallGameResult) -> Evidence:
    recalls = [attack.recall.mean for attack in game.trade_off]
    limits = [attack.membership_limit.value for attack in game.trade_off]
    luck = table.fixed["soundness"]
    checks = [
        at_most(
            "best chance of tracing 10,000 members with 10 nats",
            table.value[-1],
            round(luck + 0.01, 2),
        ),
        stays_below("a real attack's recall ÷ its limit", recalls, limits),
    ]
    return Evidence(checks, plots=[table.plots()["value"]])


def _dummy(limit: Bound) -> Evidence:
    what = "best chance of recalling 30 members at soundness 0.05, with no information"
    return Evidence([at_least(what, limit.value, 1 / 3, rounding="upper")])


def _private_at(game: RecallGameResult, n: int) -> list[Criterion]:
    compressed = game.trade_off[-1]
    change = abs(game.raw.gap.mean - compressed.gap.mean)
    return [
        at_most(f"change of the gap at n = {n:,}", change, 1 / n),
        at_most(f"share of the members recalled at n = {n:,}", compressed.recall.mean, 0.1),
    ]


def _theorem_6(small: RecallGameResult, large: RecallGameResult) -> Evidence:
    at_large = _private_at(large, 1000)
    return Evidence([*_private_at(small, 100), *at_large], at_large, [small.plots()["recall"]])


def _unbiased(game: RecallGameResult, table: SweepTable) -> Evidence:
    """The risk is linear in the model, so it shrinks as the model's mean does."""
    risks = np.array([attack.risk.mean for attack in game.trade_off])
    errors = np.array([attack.risk.standard_error for attack in game.trade_off])
    kept = 1 - np.array(table.value) * table.fixed["n"] ** 0.5

    def check(against: str, expected: object) -> Criterion:
        what = f"standard errors between the compressed model's risk and {against}"
        return at_most(what, np.max(np.abs(risks - expected) / errors), _ERRORS)

    raw = game.raw.risk.mean
    return Evidence(
        [check("the raw one", raw)], [check("the shrunk one", kept * raw)], [game.plots()["risk"]]
    )


def _fixed_projection(table: SweepTable) -> Evidence:
    checks = [
        decays("the change", table.grid["n"], table.value, table.fixed["rate"]),
        decays("CMI ÷ n", table.grid["n"], table.terms["cmi_share"], 0.5),
    ]
    return Evidence(checks)


def _lemma_2(game: RecallGameResult, table: SweepTable) -> Evidence:
    squares = [attack.norm.mean**2 for attack in game.trade_off]
    printed, exact = table.terms["published_squared_norm"], table.terms["squared_norm"]
    growth = ratios(squares, (table.fixed["dimension"] / d for d in table.grid["subspace"]))
    checks = [
        stays_below("the lemma's lower limit ÷ the exact mean square", printed, exact),
        stays_below("that limit ÷ the simulated norm, squared", printed, squares),
        at_least("the simulated norm, squared, ÷ (D/d), at its least", np.min(growth), 0.5),
    ]
    return Evidence(checks, plots=[game.plots()["norm"]])


def _lemma_3(table: SweepTable) -> Evidence:
    weights = len(set(table.grid["weight"]))
    values = np.array(table.value).reshape(weights, -1)
    entropies = np.array(table.terms["entropy"]).reshape(weights, -1)
    shortfall = np.max(np.abs(1 - values / entropies)[:, -1])
    checks = [
        at_most("information at separation 0", values[:, 0].max(), 0),
        at_least("least rise with the separation", np.diff(values).min(), 0),
        at_least("least rise towards a fair coin", min(min(b - a) for a, b in pairwise(values)), 0),
        at_most("share of the entropy still missing at separation 10", shortfall, 1e-4),
    ]
    return Evidence(checks, plots=[table.plots()["value"]])


def _subspace_training(result: SubspaceTrainResult) -> Evidence:
    gaps = [epoch.gap.mean for epoch in result.by_epoch]
    printed = [epoch.published.value for epoch in result.by_epoch]
    sharper = [epoch.sharper.value for epoch in result.by_epoch]
    checks = [
        stays_below("measured gap ÷ the bound", gaps, printed),
        stays_below("measured gap ÷ the bound with the loss spread", gaps, sharper),
        at_most("the bound at the last epoch", result.bound.published, 1),
    ]
    return Evidence(checks, plots=[result.plots()["bounds"]])


def _theorem_13(result: SubspaceTrainResult) -> Evidence:
    lossy = result.lossy_bound.published
    checks = [
        at_least("Theorem 10", result.bound.published, 1),
        at_most("Theorem 13 as printed; the plot shows it with the loss spread", lossy, 1),
        at_most("measured gap", result.gap.mean, lossy),
    ]
    return Evidence(checks, plots=[result.plots()["bounds"]])


_CLAIMS = [
    PaperClaim(
        name="cmi-theorem-1",
        place="Theorem 1",
        statement="The CMI of a compressed model, plus what compressing changes, bounds the gap, "
        "and more tightly than the classical CMI bound.",
        requests=[_LINEAR],
        judge=_theorem_1,
    ),
    PaperClaim(
        name="cmi-corollary-1",
        place="Corollary 1",
        statement="Theorem 1 also holds one training sample at a time.",
        requests=[_LINEAR],
        judge=_corollary_1,
    ),
    PaperClaim(
        name="cmi-theorem-2",
        place="Theorem 2",
        statement="On a linear problem in very many dimensions, the classical CMI bound does not "
        "fall with n, although the gap does.",
        requests=[_LINEAR],
        judge=_theorem_2,
    ),
    PaperClaim(
        name="cmi-theorem-3",
        place="Theorem 3",
        statement="On the linear problem, Theorem 1 gives a gap of at most 8/√n.",
        requests=[_LINEAR],
        judge=_root_n,
    ),
    PaperClaim(
        name="cmi-proposition-1",
        place="Proposition 1",
        statement="Theorem 1 also gives 8/√n on the strongly convex counter-example.",
        requests=[_CONVEX.format("strongly-convex")],
        judge=_root_n,
    ),
    PaperClaim(
        name="cmi-squared-distance",
        place="§4.3",
        statement="Theorem 1 gives a gap of order 1/√n on Livni's counter-example, whose loss is a "
        "squared distance.",
        requests=[_CONVEX.format("squared-distance")],
        judge=_root_n,
    ),
    PaperClaim(
        name="cmi-theorem-4",
        place="Theorem 4",
        statement="From an uncompressed model, an attack recalls much of the training set and "
        "seldom accuses anybody else.",
        requests=[
            "run recall-game --local distribution=hypercube n=20 dimension=960000 subspace=20 "
            "trials=100"
        ],
        judge=_theorem_4,
    ),
    PaperClaim(
        name="cmi-theorem-5",
        place="Theorem 5",
        statement="If the CMI is small beside n, no attack traces a large share of the training "
        "set more often than luck would.",
        requests=["sweep tracing cmi=10 soundness=0.05 --over recalled=10:1e4:13:log", _LARGE_GAME],
        judge=_theorem_5,
    ),
    PaperClaim(
        name="cmi-theorem-6",
        place="Theorem 6",
        statement="Compressed to 500·ln n dimensions, a model keeps its gap to within 1/n, and no "
        "attack traces much of its training set.",
        correction="The theorem is about large n. An attack still succeeds while the subspace is "
        "far larger than n, as it is at n = 100.",
        requests=[_SMALL_GAME, _LARGE_GAME],
        judge=_theorem_6,
    ),
    PaperClaim(
        name="cmi-unbiased",
        place="§5, after Theorem 6",
        statement="On average, the compressed model equals the original.",
        correction="A projection that is too long is set to zero, so the mean shrinks by the "
        "factor P(χ²(d + 2) ≤ dc²), which tends to 1 as the subspace d grows.",
        requests=[_SHRINKING, "sweep compression n=100 dimension=1e6 --over subspace=10,30,100"],
        judge=_unbiased,
    ),
    PaperClaim(
        name="cmi-theorem-7",
        place="Theorem 7",
        statement="On generalized linear problems, convex or not, the bound falls as one over "
        "the fourth root of n.",
        requests=[
            _CONVEX.format("generalized-linear link=sigmoid"),
            f"sweep projected-cmi problem=generalized-linear {_LARGE_N}",
        ],
        judge=_theorem_7,
    ),
    PaperClaim(
        name="cmi-dummy",
        place="§C.1, after Lemma 1",
        statement="An attack that ignores the data can recall a few members with a large chance, "
        "while it seldom accuses anybody else.",
        requests=["bound tracing cmi=0 recalled=30 soundness=0.05"],
        judge=_dummy,
    ),
    PaperClaim(
        name="cmi-theorem-8",
        place="Theorem 8",
        statement="Some fixed projection keeps the gap to within order 1/nʳ, for any r below 1, "
        "with a CMI that is small beside n.",
        requests=[f"sweep compression guarantee=fixed-gap rate=0.75 dimension=1e15 {_LARGE_N}"],
        judge=_fixed_projection,
    ),
    PaperClaim(
        name="cmi-theorem-9",
        place="Theorem 9",
        statement="Some fixed projection keeps the loss on new data likewise, for any r below ½.",
        requests=[f"sweep compression guarantee=fixed-risk rate=0.25 dimension=1e15 {_LARGE_N}"],
        judge=_fixed_projection,
    ),
    PaperClaim(
        name="cmi-lemma-2",
        place="Lemma 2",
        statement="The compressed model is long: its squared norm grows as the dimension D over "
        "the subspace d.",
        requests=[
            _SMALL_GAME,
            "sweep compression n=100 dimension=4.6e8 --over subspace=10,100,300,2303",
        ],
        judge=_lemma_2,
    ),
    PaperClaim(
        name="cmi-remark-1",
        place="Remark 1, Corollary 2",
        statement="The bounds hold even if the learner knows the projection, as one that trains "
        "inside a random subspace does.",
        requests=[f"{_DIGITS} subspace=32 batch_size=60 step_size=10 noise=0.3"],
        judge=_subspace_training,
    ),
    PaperClaim(
        name="cmi-lemma-3",
        place="Lemma 3",
        statement="What one noisy observation reveals about a coin rises from 0 to the coin's "
        "entropy as the signal grows, and is largest for a fair coin.",
        requests=["sweep mixture-information --over weight=0.1,0.3,0.5 --over separation=0:10:41"],
        judge=_lemma_3,
    ),
    PaperClaim(
        name="cmi-theorem-10",
        place="Theorem 10",
        statement="Under noisy gradient descent, what the steps reveal adds up to a bound on the "
        "gap. It is tried on MNIST, 4 against 9.",
        requests=[
            "run subspace-train --local data=@mnist-train.npz labels=4,9 n=4000 subspace=128 "
            "step_size=61.25 noise=0.495 trials=40"
        ],
        judge=_subspace_training,
    ),
    PaperClaim(
        name="cmi-theorem-13",
        place="Theorem 13",
        statement="With no noise at all, Theorem 10 exceeds the range of the loss, but its lossy "
        "form stays within it. (On these few rows, the spread of the losses alone says more.)",
        requests=[
            f"{_DIGITS} subspace=4 batch_size=180 epochs=10 step_size=2 noise=0 loss=ramp "
            "weight_decay=0.05 radius=10"
        ],
        judge=_theorem_13,
    ),
    real_network.CLAIM,
]

PAPER = Paper(
    title=CMI_PAPER,
    authors="Sefidgaran, Nadjahi and Zaidi, 2025",
    link="https://arxiv.org/abs/2510.23485",
    terms="The gap is a model's loss on new data less its loss on its n training samples, the "
    "members. The CMI (conditional mutual information) is how much the model reveals about which "
    "samples are members. To compress a model is to project it onto a random subspace and add "
    "noise.",
    claims=_CLAIMS,
)
