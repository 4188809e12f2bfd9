"""Special functions and inversions whose rounding error never lands on the unsafe side.

Every function takes numbers or arrays, which broadcast.
"""

from genbound.numerics.elementwise import Values
from genbound.numerics.kl import kl_lower, kl_upper
from genbound.numerics.mixture import mixture_information, mixture_information_from_log_odds
from genbound.numerics.rounding import round_down, round_up
from genbound.numerics.tails import chi2_tail, clopper_pearson_lower, clopper_pearson_upper

__all__ = [
    "Values",
    "chi2_tail",
    "clopper_pearson_lower",
    "clopper_pearson_upper",
    "kl_lower",
    "kl_upper",
    "mixture_information",
    "mixture_information_from_log_odds",
    "round_down",
    "round_up",
]
