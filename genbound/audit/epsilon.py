"""A lower bound on ε from an attack's scores, by the one-run audit of `privacy-audit`."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from genbound.audit.roc import Scores, above
from genbound.audit.verdicts import assumed
from genbound.catalogue import bound
from genbound.results import Bound


def best_guesses(
    scores: Scores, privacy_delta: float, delta: float, generator: np.random.Generator
) -> tuple[float, dict[str, float]]:
    """The best ε over numbers of guesses fixed in advance, each paying its share of `delta`."""
    canaries = len(scores.members) + len(scores.nonmembers)
    attempts = list(_attempts(scores, generator))
    best: tuple[float, dict[str, float]] = 0.0, {}
    for guesses, correct in attempts:
        if 2 * correct <= guesses:
            continue
        counts = {"canaries": canaries, "guesses": guesses, "correct": correct}
        found = bound(
            "privacy-audit", **counts, privacy_delta=privacy_delta, delta=delta / len(attempts)
        )
        if found.value and found.value > best[0]:
            best = found.value, {**counts, "attempts": len(attempts)}
    return best


def _attempts(scores: Scores, generator: np.random.Generator) -> Iterator[tuple[int, int]]:
    """Guess that the k highest are members, that the k lowest are not, or both."""
    pooled = np.sort(np.concatenate([scores.members, scores.nonmembers]), kind="stable")

    def members_in_top(count: int) -> int:
        edge = pooled[-count]
        sure = above(scores.members, edge)
        tied = above(scores.members, edge, or_equal=True) - sure
        taken, reached = above(pooled, edge), above(pooled, edge, or_equal=True)
        # Ties are broken at random, so that the number of guesses is the one fixed.
        return int(sure + generator.hypergeometric(tied, reached - taken - tied, count - taken))

    count = len(pooled) // 2
    while count >= 4:
        top = members_in_top(count)
        bottom = count - len(scores.members) + members_in_top(len(pooled) - count)
        yield from [(count, top), (count, bottom)]
        # Two draws that break one tie could guess an example twice.
        if pooled[-count] > pooled[count - 1]:
            yield 2 * count, top + bottom
        else:
            yield 0, 0
        count //= 2


def as_coin_flips(scores: Scores, generator: np.random.Generator) -> Scores:
    """A random part of a fixed split, in which each example is a member by its own fair coin."""
    smaller = min(len(scores.members), len(scores.nonmembers))
    # Six standard deviations leave room for the heads and the tails.
    canaries = max(smaller, int(2 * smaller - 6 * math.sqrt(2 * smaller)))
    heads = int(generator.binomial(canaries, 0.5))
    if max(heads, canaries - heads) > smaller:
        canaries = heads = 0

    def part(group: NDArray[np.float64], size: int) -> NDArray[np.float64]:
        return group[np.sort(generator.choice(len(group), size, replace=False, shuffle=False))]

    return Scores(
        part(scores.members, heads), part(scores.nonmembers, canaries - heads), scores.sign
    )


def epsilon_bound(value: float, terms: dict[str, float], coin_flips: bool, delta: float) -> Bound:
    neighbours, membership = (
        ("adding or removing", "Each example was made a member by its own fair coin.")
        if coin_flips
        else ("replacing", "Members and non-members are independent draws from one distribution.")
    )
    return Bound(
        status="certified",
        value=value,
        quantity=f"ε of the training algorithm, for {neighbours} one example",
        direction="lower",
        confidence=1 - delta,
        vacuous=value == 0,
        terms=dict(terms),
        conditions=[
            assumed("random-membership", membership),
            assumed("blind-attack", "The score was chosen without knowing who is a member."),
        ],
        source="Steinke, Nasr and Jagielski 2023, Privacy Auditing with One (1) Training Run",
    )
