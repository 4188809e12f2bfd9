"""How far a code moves when its dictionary does: Theorems 1 and 2 of the sparse-coding paper.

`perturbation` is ε = ‖D̃ − D‖₂, and `mu` an s-incoherence that both dictionaries have. Radii are
rounded down and movements up.
"""

import numpy as np

from genbound.numerics import Values, maximum, round_down, round_up

MARGIN_CONSTANT = 43


def shared_incoherence(incoherence: Values, perturbation: Values) -> Values:
    """max(0, √μ − ε)²: by Weyl's inequality no singular value moves by more than ε."""
    singular_value = np.sqrt(incoherence) * (1 - 2.0**-52) - perturbation
    return maximum(round_down(maximum(singular_value, 0.0) ** 2), 0.0)


def margin_radius(margin: Values, l1: Values) -> Values:
    """Theorem 1's permissible radius, τ²λ/43 (eq. 6)."""
    return maximum(round_down(margin * margin * l1 / MARGIN_CONSTANT), 0.0)


def margin_movement(perturbation: Values, l1: Values, sparsity: Values, mu: Values) -> Values:
    """Theorem 1's bound, 3ε√s/(λμ)."""
    return round_up(perturbation * (3 * np.sqrt(sparsity) / l1 / mu))


def support_radius(tau: Values, l1: Values, sparsity: Values, mu: Values) -> Values:
    """Theorem 2's permissible radius (eq. 11)."""
    return maximum(round_down(tau * mu / ((sparsity + mu) / l1 + np.sqrt(sparsity) + mu)), 0.0)


def support_movement(perturbation: Values, l1: Values, sparsity: Values, mu: Values) -> Values:
    """Theorem 2's bound, (ε/μ)(√s/λ + 1)."""
    return round_up(perturbation * ((np.sqrt(sparsity) / l1 + 1) / mu))


def settled_support_radius(
    tau: Values, l1: Values, sparsity: Values, incoherence: Values
) -> Values:
    """A perturbation that meets eq. 11 even after it has lowered the incoherence.

    The radius falls as the perturbation grows, so every second iterate is below the fixed point.
    """
    radius = 0.0
    for _ in range(8):
        radius = support_radius(tau, l1, sparsity, shared_incoherence(incoherence, radius))
    return maximum(round_down(radius), 0.0)


def linear_reach(perturbation: Values, l1: Values, mu: Values) -> Values:
    """The most that an inactive atom's correlation rises, given ‖z‖ ≤ 1/(4λ) and ‖x − zD‖ ≤ 1."""
    return round_up(perturbation * (1 + (1 + perturbation) * np.sqrt(1 / (4 * l1) ** 2 + 1 / mu)))


def linear_movement(perturbation: Values, l1: Values, mu: Values) -> Values:
    """The bound on the code's movement that holds while `linear_reach` is below the margin."""
    return round_up(perturbation * (1 / (4 * l1 * np.sqrt(mu)) + 1 / mu))
