"""A lower bound on the ε of differential privacy, from an attack's scores on one model."""

import math
from typing import Literal, TypeAlias

import numpy as np

from genbound.numerics import one_run_epsilon
from genbound.numerics.monte_carlo import trial_generator
from genbound.numerics.notation import Floats
from genbound.operations.formula import BoundValues, Premise
from genbound.privacy.leak_test import REVERSED_SHARE, LeakEvidence
from genbound.privacy.roc import Scores, above

SOURCE = (
    "Steinke, Nasr and Jagielski 2023, Privacy Auditing with One (1) Training Run; Mahloujifar, "
    "Melis and Chaudhuri 2024, Auditing f-Differential Privacy in One Run"
)
# How the members were chosen.
Design: TypeAlias = Literal["coins", "split", "pairs"]
_DESIGNS = {
    "coins": "Each example was made a member by its own fair coin.",
    "split": "Members and non-members are independent draws from one distribution.",
    "pairs": "One example of each pair was made a member, by its own fair coin.",
}
_BLIND = Premise("blind-attack", "The score was chosen without knowing who is a member.")
# The share of δ for the one attempt that suits Gaussian noise, as in DP-SGD.
_MAIN_SHARE = 0.6


def neighbours(design: Design) -> str:
    """Which change of the data ε is for. That for replacing can be twice that for adding."""
    return f"for {'adding or removing' if design == 'coins' else 'replacing'} one example"


def epsilon(
    scores: Scores,
    evidence: LeakEvidence,
    design: Design,
    *,
    privacy_delta: float,
    delta: float,
    seed: int,
) -> BoundValues:
    """The best of attempts that are fixed in advance and share `delta`; 0 without `evidence`."""
    # By the seed alone, ties would be broken as luckily or unluckily in every audit.
    generator = trial_generator(seed, "guesses", scores.checksum())
    found: list[tuple[float, dict[str, float]]] = [(0.0, {})]
    if evidence.p_value <= delta and design == "split":
        scores = _as_coin_flips(scores, generator)
    if evidence.stated <= delta:
        found.append(_best(scores, privacy_delta, delta * (1 - REVERSED_SHARE), generator))
    if evidence.opposite <= delta:
        found.append(_best(scores.flipped(), privacy_delta, delta * REVERSED_SHARE, generator))
    value, terms = max(found, key=lambda each: each[0])
    return BoundValues(
        value=value,
        quantity=f"ε of (ε, δ)-differential privacy at δ = {privacy_delta:.15g}, "
        + neighbours(design),
        direction="lower",
        trivial=0.0,
        delta=delta,
        terms=terms | {"privacy_delta": privacy_delta},
        assumed=[Premise("random-membership", _DESIGNS[design]), _BLIND],
    )


def _best(
    scores: Scores, privacy_delta: float, delta: float, generator: np.random.Generator
) -> tuple[float, dict[str, float]]:
    canaries = len(scores.pooled)
    if canaries < 8:
        return 0.0, {}
    # Fewer guesses than canaries·privacy_delta/delta refute nothing, so stay well above that.
    main = int(
        min(max(2 * math.sqrt(canaries), 8 * canaries * privacy_delta / delta), canaries / 2)
    )
    attempts = _attempts(scores, main, generator)[-1:]
    for halvings in range(1, canaries.bit_length() - 2):
        attempts += _attempts(scores, canaries >> halvings, generator)
    guesses, correct = np.array(attempts, float).T
    shares = np.full(len(attempts), (1 - _MAIN_SHARE) / (len(attempts) - 1))
    shares[0] = _MAIN_SHARE
    values = one_run_epsilon(correct, guesses, canaries * privacy_delta, np.log(delta * shares))
    best = values.argmax()
    counts = {"canaries": canaries, "guesses": guesses[best], "correct": correct[best]}
    return float(values[best]), counts | {"delta": delta * shares[best], "attempts": len(attempts)}


def _attempts(scores: Scores, count: int, generator: np.random.Generator) -> list[tuple[int, int]]:
    """Guess that the `count` highest are members, that as many lowest are not, or both."""
    pooled = scores.pooled

    def members_in_top(size: int, known: int = 0, known_members: int = 0) -> int:
        """Ties are broken at random, so that the number of guesses is the one fixed."""
        edge = pooled[-size]
        if known <= above(pooled, edge):
            known, known_members = above(pooled, edge), above(scores.members, edge)
        tied = above(pooled, edge, or_equal=True) - known
        members = above(scores.members, edge, or_equal=True) - known_members
        return int(known_members + generator.hypergeometric(members, tied - members, size - known))

    top = members_in_top(count)
    # The second draw goes on from the first, or one tie could put an example at both ends.
    bottom = count - len(scores.members) + members_in_top(len(pooled) - count, count, top)
    return [(count, top), (count, bottom), (2 * count, top + bottom)]


def _as_coin_flips(scores: Scores, generator: np.random.Generator) -> Scores:
    """A random part of a fixed split, in which each example is a member by its own fair coin."""
    smaller = min(len(scores.members), len(scores.nonmembers))
    # Six standard deviations leave room for the heads and the tails.
    canaries = max(smaller, int(2 * smaller - 6 * math.sqrt(2 * smaller)))
    heads = int(generator.binomial(canaries, 0.5))
    if max(heads, canaries - heads) > smaller:
        canaries = heads = 0

    def part(group: Floats, size: int) -> Floats:
        return np.delete(group, generator.choice(len(group), len(group) - size, replace=False))

    return Scores(
        part(scores.members, heads), part(scores.nonmembers, canaries - heads), scores.sign
    )
