"""Per sample, sets of atoms that the exact code provably stays within, each with its radius."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from genbound.bounds.theory import stability as theorems
from genbound.numerics.notation import Floats, Indices
from genbound.numerics.rounding import round_down, round_up
from genbound.sparse.analysis.gram import TINY, Gram, factor_space
from genbound.sparse.analysis.margins import Fit, assess, sample_margins
from genbound.sparse.stability.linear_radius import (
    SMALLEST_RADIUS,
    Geometry,
    change_for_movement,
    movement,
    search_prefixes,
)


@dataclass(frozen=True, eq=False)
class Certificates:
    """Tables are samples × m: the set A is the sample's m atoms of least slack."""

    # Each sample's atoms, by growing slack.
    order: Indices
    # Tables. Where `radii` is 0 there is no certificate.
    margins: Floats
    sigmas: Floats
    radii: Floats
    # The atoms in each computed code.
    sparsity: Indices
    fit: Fit
    l1: float

    @classmethod
    def of(cls, samples: Floats, gram: Gram, l1: float, l2: float, codes: Any, spare: int) -> Self:
        """`codes` are CSR, from any solver. A set may hold `spare` atoms beyond the code's own."""
        count, dimension = gram.atoms.shape
        fit = assess(samples, gram, l1, l2, codes)
        sparsity = np.diff(codes.indptr).astype(np.int64)
        most_atoms = np.minimum(sparsity + spare, count if l2 else min(count, dimension))
        width = max(most_atoms.max(), sparsity.max()) + 1
        # Among atoms without slack, the code's own come first.
        slack = fit.slack.copy()
        slack[codes.nonzero()] = -1
        order = np.ascontiguousarray(np.argsort(slack, axis=1)[:, :width])
        margins = np.full((len(samples), width), np.inf)
        margins[:, :count] = sample_margins(fit)[:, :width]
        sigmas, radii = np.zeros((2, *margins.shape))
        geometry = Geometry(gram, float(l2), 2 * math.sqrt(count), factor_space(width))
        search_prefixes(geometry, order, margins, most_atoms, fit, sigmas, radii)
        return cls(order, margins, sigmas, radii, sparsity, fit, l1)

    @cached_property
    def best_size(self) -> Indices:
        """The size of the set with the largest radius; the code's own where none has any."""
        return np.where(self.radii.any(axis=1), self.radii.argmax(axis=1), self.sparsity)

    @cached_property
    def allowed(self) -> NDArray[np.bool]:
        """Which entries of `order` are in that set."""
        return np.asarray(np.arange(self.order.shape[1]) < self.best_size[:, None])

    def margin_of(self, sizes: Indices) -> Floats:
        """The least slack outside each set, or λ if the set holds every atom."""
        return np.asarray(np.minimum(self.at(self.margins, sizes), self.l1))

    def at(self, table: NDArray[Any], sizes: Indices) -> NDArray[Any]:
        return np.asarray(table[np.arange(len(table)), sizes])

    def first_outside(self, sizes: Indices) -> Indices:
        """The atom of least slack outside each set, or −1 if the set holds every atom."""
        last = self.order.shape[1] - 1
        return np.where(sizes > last, -1, self.at(self.order, np.minimum(sizes, last)))

    @np.errstate(all="ignore")
    def movement(self, change: Floats | float) -> Floats:
        """At least how far each exact code moves under a change of this size, certified or not."""
        changes = np.broadcast_to(change, len(self.order))
        # Under any dictionary, a code's 1-norm is at most ‖x‖²/2λ.
        bounds = np.minimum(round_up(self.fit.sample_norm**2 / self.l1), np.finfo(float).max)
        rows, sizes = np.nonzero((self.radii > 0) & (self.radii >= changes[:, None]))
        np.fmin.at(bounds, rows, movement(changes[rows], *self._terms(rows, sizes)))
        return np.asarray(bounds)

    @np.errstate(all="ignore")
    def score_radius(self, weights: Floats, gaps: Floats) -> Floats:
        """The change within which ⟨weights, exact code⟩ stays less than `gaps` from its value at
        the computed code. Row i of `weights`, whose entries are at most 2, follows `order[i]`."""
        rows, sizes = np.nonzero(self.radii)
        squares = np.cumsum(weights * weights, axis=1)[rows, sizes - 1]
        lengths = np.sqrt(squares + TINY) * (1 + sizes * 2.0**-50)
        sigma, code_norm, residual_norm = self._terms(rows, sizes)
        # The factor 2 leaves room for the rounding of this difference.
        allowed = np.clip(gaps[rows] / lengths, 0, 1e100) - 2 * self.fit.drift[rows] / sigma
        changes = change_for_movement(allowed, sigma, code_norm, residual_norm)
        # A code that stays zero keeps its scores exactly, even when they are tied.
        changes[sizes == 0] = np.inf
        best = np.zeros(len(self.order))
        np.maximum.at(best, rows, np.minimum(changes, self.radii[rows, sizes]))
        return best

    def _terms(self, rows: NDArray[Any], sizes: NDArray[Any]) -> tuple[Floats, Floats, Floats]:
        """σ, and upper bounds on the norms of the exact code and its residual."""
        sigma, drift = self.sigmas[rows, sizes], self.fit.drift[rows]
        return sigma, self.fit.code_norm[rows] + drift / sigma, self.fit.residual_norm[rows] + drift


@np.errstate(all="ignore")
def theorem_radii(found: Certificates, codes: Any, longest: float, l2: float) -> dict[str, Floats]:
    """Theorems 1 and 2 of Mehta and Gray, sample by sample.

    Their proofs use the incoherence only on the atoms that the code may hold, so the certified σ²
    of those atoms stands in for μ_s. Rows a hair outside the unit ball are covered through
    (x/c, D/c, λ/c²), which has the same codes.
    """
    scale = np.maximum(found.fit.sample_norm, max(longest, 1.0))
    findings = {}
    for name, (radius, moved) in (
        ("published", _theorem_1(found, scale)),
        ("restricted", _theorem_2(found, scale, codes)),
    ):
        holds = (radius > SMALLEST_RADIUS) & np.isfinite(moved) & (l2 == 0 and found.l1 < 1)
        # Not scaled back up by c, which errs to the safe side.
        findings[f"{name}_radius"] = np.where(holds, radius, 0.0)
        findings[f"{name}_movement"] = np.where(holds, moved, 0.0)
    return findings


def _scaled(found: Certificates, scale: Floats, sizes: Indices) -> tuple[Floats, Floats, Floats]:
    """λ, the margin outside each set, and its σ²: 0 if it is not certified, 1 if it is empty."""
    sigma = np.minimum(found.at(found.sigmas, sizes) / scale, 1.0)
    return found.l1 / scale**2, found.margin_of(sizes) / scale**2, round_down(sigma**2)


def _theorem_1(found: Certificates, scale: Floats) -> tuple[Floats, Floats]:
    l1, margin, incoherence = _scaled(found, scale, found.best_size)
    # The changed atoms must stay independent too.
    radius = np.minimum(theorems.margin_radius(margin, l1), np.sqrt(incoherence) / 2)
    mu = theorems.shared_incoherence(incoherence, radius)
    return radius, theorems.margin_movement(radius, l1, found.best_size, mu)


def _theorem_2(found: Certificates, scale: Floats, codes: Any) -> tuple[Floats, Floats]:
    l1, margin, incoherence = _scaled(found, scale, found.sparsity)
    smallest = np.full(len(scale), np.inf)
    np.minimum.at(smallest, np.arange(len(scale)).repeat(found.sparsity), np.abs(codes.data))
    smallest -= 2 * found.fit.drift / found.at(found.sigmas, found.sparsity)
    tau = np.clip(round_down(np.minimum(smallest, margin)), 0, None)
    radius = theorems.settled_support_radius(tau, l1, found.sparsity, incoherence)
    mu = theorems.shared_incoherence(incoherence, radius)
    return radius, theorems.support_movement(radius, l1, found.sparsity, mu)
