"""The incoherence bracket as results report it, and what it costs. It imports no kernel."""

import math
from typing import Literal, TypeAlias

from pydantic import Field

from genbound.fields import Model
from genbound.reports.rounding import LowerLimit, UpperLimit

Method: TypeAlias = Literal["dimension", "trivial", "eigenvalue", "gershgorin", "dual", "search"]


class Incoherence(Model):
    """lower ≤ μ_s ≤ upper, where μ_s is the least squared singular value of any s atoms."""

    sparsity: int = Field(description="The s of μ_s.")
    lower: LowerLimit = Field(description="Certified. The only end that may enter a bound.")
    upper: UpperLimit = Field(description="The squared least singular value of `subset`.")
    subset: list[int] = Field(description="The atoms that attain `upper`, counted from 0.")
    exact: bool = Field(description="Whether the two ends differ by rounding alone.")
    method: Method = Field(
        description="What proves `lower`, with G = DDᵀ. `search`: branch and bound over all sets "
        "of s atoms, for a budget of operations; if it finishes, the bracket is exact. "
        "`eigenvalue`: λ_min(G). `gershgorin`: Gershgorin's discs, with each row's s − 1 largest "
        "entries. `dual`: λ_min(G + U) less Gershgorin's upper bound on the s × s parts of a "
        "tuned U. `dimension`: 0, as s exceeds the dimension. `trivial`: nothing above 0."
    )


def can_search(atoms: int, size: int) -> bool:
    """Past these limits, branch and bound has no hope, or its stack of matrices is too large."""
    return size * atoms**2 <= 4e7 and math.comb(atoms, size) <= 1e18


def bracket_seconds(atoms: int, size: int, effort: float) -> float:
    """About the longest that bracketing μ_s takes, for any s up to `size`."""
    budgeted = min(3 * effort, 0.01 + 1e-7 * 2.0 ** min(atoms, 60))
    return budgeted + 4e-10 * atoms**3 + 5e-8 * size**3


def bracket_bytes(atoms: int, size: int) -> float:
    """About the most memory that bracketing μ_s takes."""
    return 8 * min(size * atoms**2, 4e7) + 80 * atoms**2
