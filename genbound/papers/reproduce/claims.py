"""A claim of a paper, and how its verdict follows from the answers to its requests."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from genbound.reports.quoting import Direction, quote
from genbound.results import Plot

Verdict = Literal["holds", "holds with a correction", "fails", "skipped"]


class Criterion(NamedTuple):
    """A figure from an answer, beside what the claim requires of it."""

    what: str
    found: str
    required: str
    met: bool


def _figure(value: float | None, rounding: Direction) -> str:
    return "none" if value is None or math.isnan(value) else quote(value, rounding)


def at_most(what: str, value: float | None, limit: float | None) -> Criterion:
    """Requires that a value is at or below its limit. A missing figure fails."""
    met = value is not None and limit is not None and value <= limit
    return Criterion(what, _figure(value, "upper"), f"≤ {_figure(limit, 'upper')}", bool(met))


def at_least(
    what: str, value: float | None, limit: float | None, rounding: Direction = "lower"
) -> Criterion:
    """`rounding` is "upper" for a value that is itself an upper bound."""
    met = value is not None and limit is not None and value >= limit
    return Criterion(what, _figure(value, rounding), f"≥ {_figure(limit, 'lower')}", bool(met))


def ratios(values: Iterable[float | None], limits: Iterable[float | None]) -> list[float]:
    """Each value over its limit. A missing figure gives NaN, which meets no check."""
    return list(np.array(list(values), float) / np.array(list(limits), float))


def stays_below(
    what: str, values: Iterable[float | None], limits: Iterable[float | None]
) -> Criterion:
    """Requires that each value is at or below its own limit."""
    return at_most(f"{what}, at its largest", np.max(ratios(values, limits)), 1)


def exponent(x: Sequence[float], y: Sequence[float | None]) -> float:
    """The r of the least-squares fit of y = C·xʳ on log scales."""
    offsets = np.log(x) - np.log(x).mean()
    return round(float(offsets @ np.log(np.array(y, float)) / (offsets @ offsets)), 3) + 0


def decays(
    what: str, sizes: Sequence[float], values: Sequence[float | None], rate: float
) -> Criterion:
    """At least as fast as n^−rate. The slack is for logarithmic factors and for noise."""
    return at_most(f"{what} goes as n to the power", exponent(sizes, values), round(0.05 - rate, 3))


@dataclass(frozen=True)
class Evidence:
    """The criteria that a claim met or missed, and the plots that show them."""

    # Of the claim as the paper makes it.
    printed: Sequence[Criterion]
    # Of the claim with its correction.
    corrected: Sequence[Criterion] = ()
    plots: Sequence[Plot] = ()

    @property
    def verdict(self) -> Verdict:
        if all(check.met for check in self.printed):
            return "holds"
        if self.corrected and all(check.met for check in self.corrected):
            return "holds with a correction"
        return "fails"


@dataclass(frozen=True, kw_only=True)
class PaperClaim:
    """A statement of a paper, the requests that test it, and how their answers are judged."""

    name: str
    place: str
    statement: str
    # Command lines, less the word `genbound`, or whole ones that start with `python`. Those with
    # `--save` make files for the others.
    requests: Sequence[str]
    # Given the typed answer of each request.
    judge: Callable[..., Evidence]
    correction: str = ""
    needs_pytorch: bool = False

    @property
    def commands(self) -> dict[str, str]:
        """Each request as a reader would type it."""
        return {
            line: line if line.startswith("python ") else f"genbound {line}"
            for line in self.requests
        }


class Paper(NamedTuple):
    """A paper and its claims."""

    title: str
    authors: str
    link: str
    # Its terms, for a reader who has not read it.
    terms: str
    claims: Sequence[PaperClaim]
