"""Moves a computed figure past its rounding error."""

from genbound.numerics.elementwise import Values

# 64 roundings, more than any of our sums and products of non-negative terms goes through.
SLACK = 2.0**-47
# Below the normal range the error is absolute, not relative.
_DUST = 2e-323
# Stands for every positive number that is too small to be computed.
UNDERFLOW = 1e-305


def round_up(value: Values, slack: float = SLACK) -> Values:
    """At least the exact figure, if `value` is within `slack` of it, relatively. Zero stays."""
    return value + (abs(value) * slack + _DUST * (value != 0))


def round_down(value: Values) -> Values:
    """At most the exact figure, if `value` is within SLACK of it, relatively. Zero stays."""
    return value - (abs(value) * SLACK + _DUST * (value != 0))


def past_underflow(value: Values, positive: Values) -> Values:
    """`value`, lifted clear of underflow wherever the exact figure is known to be `positive`."""
    return value + UNDERFLOW * positive
