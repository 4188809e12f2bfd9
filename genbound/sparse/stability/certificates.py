"""Per sample, sets of atoms that the exact code provably stays within, each with its radius."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from genbound.bounds.theory import stability as theorems
from genbound.numerics.notation import Floats, Indices
from genbound.numerics.rounding import round_down, round_up
from genbound.sparse.analysis.gram import TINY, Gram, factor_space
from genbound.sparse.analysis.margins import Fit, assess, sample_margins
from genbound.sparse.mode import Mode
from genbound.sparse.stability.linear_radius import (
    SMALLEST_RADIUS,
    Geometry,
    change_for_movement,
    movement,
    search_prefixes,
)


@dataclass(frozen=True, eq=False)
class Certificates:
    """For each sample, the radius within which its code stays on its m atoms of least slack.

    The tables have a row for each sample, and a column for each m.
    """

    # Each sample's atoms, by growing slack.
    order: Indices
    # Tables. Where `radii` is 0 there is no certificate.
    margins: Floats
    sigmas: Floats
    radii: Floats
    # The atoms in each computed code.
    sparsity: Indices
    fit: Fit
    mode: Mode

    @classmethod
    def of(cls, samples: Floats, gram: Gram, mode: Mode, codes: Any, spare: int) -> Self:
        """`codes` are CSR, from any solver. A set may hold `spare` atoms beyond the code's own."""
        count, dimension = gram.atoms.shape
        fit = assess(samples, gram, mode.l1, mode.l2, codes, mode.positive)
        sparsity = np.diff(codes.indptr).astype(np.int64)
        max_atoms = np.minimum(sparsity + spare, count if mode.l2 else min(count, dimension))
        width = max(max_atoms.max(), sparsity.max()) + 1
        # Among atoms without slack, the code's own come first.
        slack = fit.slack.copy()
        slack[codes.nonzero()] = -1
        order = np.ascontiguousarray(np.argsort(slack, axis=1)[:, :width])
        margins = np.full((len(samples), width), np.inf)
        margins[:, :count] = sample_margins(fit)[:, :width]
        sigmas, radii = np.zeros((2, *margins.shape))
        widest = 2 * math.sqrt(count) * gram.longest
        geometry = Geometry(gram, float(mode.l2), widest, factor_space(width))
        search_prefixes(geometry, order, margins, max_atoms, fit, sigmas, radii)
        return cls(order, margins, sigmas, radii, sparsity, fit, mode)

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
        return np.asarray(np.nan_to_num(self.at(self.margins, sizes), posinf=self.mode.l1))

    def at(self, table: NDArray[Any], sizes: Indices) -> NDArray[Any]:
        """Each sample's entry of the table, for its set of that size."""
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
        bounds = np.fmin(round_up(self.fit.sample_norm**2 / self.mode.l1), np.finfo(float).max)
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
def theorem_radii(found: Certificates, codes: Any, longest: float) -> dict[str, NDArray[Any]]:
    """Theorems 1 and 2 of Mehta and Gray, sample by sample. A radius is 0 where they do not apply.

    Their proofs use the incoherence only on the atoms that the code may hold, so the certified σ²
    of those atoms stands in for μ_s. They need samples and atoms in the unit ball, so they are
    applied to (x/a, D/b, λ/ab), whose code is b/a times the sample's own.
    """
    scales = _Scales(np.maximum(found.fit.sample_norm, 1.0), max(longest, 1.0))
    small_l1 = found.mode.l1 < scales.samples * scales.atoms
    applies = small_l1 & (found.mode.l2 == 0 and not found.mode.positive)
    findings: dict[str, NDArray[Any]] = {"small_l1": small_l1}
    for name, (radius, moved) in (
        ("published", _theorem_1(found, scales)),
        ("restricted", _theorem_2(found, scales, codes)),
    ):
        moved = round_up(moved * (scales.samples / scales.atoms))
        holds = applies & (radius > SMALLEST_RADIUS) & np.isfinite(moved)
        findings[f"{name}_radius"] = np.where(holds, round_down(radius * scales.atoms), 0.0)
        findings[f"{name}_movement"] = np.where(holds, moved, 0.0)
    return findings


class _Scales(NamedTuple):
    """The a of each sample, and the dictionary's b."""

    samples: Floats
    atoms: float


def _scaled(found: Certificates, scales: _Scales, sizes: Indices) -> tuple[Floats, Floats, Floats]:
    """λ, the margin outside each set, and its σ²: 0 if it is not certified, 1 if it is empty."""
    sigma = np.minimum(found.at(found.sigmas, sizes) / scales.atoms, 1.0)
    both = scales.samples * scales.atoms
    return found.mode.l1 / both, found.margin_of(sizes) / both, round_down(sigma**2)


def _theorem_1(found: Certificates, scales: _Scales) -> tuple[Floats, Floats]:
    l1, margin, incoherence = _scaled(found, scales, found.best_size)
    # The changed atoms must stay independent too.
    radius = np.minimum(theorems.margin_radius(margin, l1), np.sqrt(incoherence) / 2)
    mu = theorems.shared_incoherence(incoherence, radius)
    return radius, theorems.margin_movement(radius, l1, found.best_size, mu)


def _theorem_2(found: Certificates, scales: _Scales, codes: Any) -> tuple[Floats, Floats]:
    l1, margin, incoherence = _scaled(found, scales, found.sparsity)
    smallest = np.full(len(l1), np.inf)
    np.minimum.at(smallest, np.arange(len(l1)).repeat(found.sparsity), np.abs(codes.data))
    smallest -= 2 * found.fit.drift / found.at(found.sigmas, found.sparsity)
    smallest *= scales.atoms / scales.samples
    tau = np.clip(round_down(np.minimum(smallest, margin)), 0, None)
    radius = theorems.settled_support_radius(tau, l1, found.sparsity, incoherence)
    mu = theorems.shared_incoherence(incoherence, radius)
    return radius, theorems.support_movement(radius, l1, found.sparsity, mu)
