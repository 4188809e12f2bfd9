"""Moves a computed figure past its rounding error."""

from genbound.numerics.elementwise import Values

# 64 roundings, more than any of our sums and products of non-negative terms goes through.
SLACK = 2.0**-47
# Below the normal range the error is absolute, not relative.
_DUST = 2e-323


def round_up(value: Values, slack: float = SLACK) -> Values:
    """At least the exact figure, if `value` is within `slack` of it, relatively. Zero stays."""
    return value + (abs(value) * slack + _DUST * (value != 0))


def round_down(value: Values, slack: float = SLACK) -> Values:
    """At most the exact figure, if `value` is within `slack` of it, relatively. Zero stays."""
    return value - (abs(value) * slack + _DUST * (value != 0))
