"""Figures in prose. People quote them, so they too are rounded to the safe side."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from functools import cache, lru_cache
from typing import Literal

Direction = Literal["upper", "lower"]


@cache
def _context(digits: int, direction: Direction) -> Context:
    return Context(digits, ROUND_CEILING if direction == "upper" else ROUND_FLOOR)


def quote(value: float, direction: Direction = "upper", digits: int = 4) -> str:
    """No less than an upper bound, and no more than a lower one."""
    rounded = _context(digits, direction).create_decimal(repr(float(value)))
    return f"{float(rounded):.{digits}g}" if abs(value) < 1e308 else str(rounded)


@lru_cache(maxsize=64)
def quote_percent(share: float, direction: Direction = "upper", digits: int = 3) -> str:
    """A share as a percentage, rounded as `quote` rounds."""
    rounded = _context(digits, direction).create_decimal(repr(float(share))).scaleb(2)
    # With fewer than three digits, 100% would be written 1e+02%.
    return f"{float(rounded):.{max(digits, 3)}g}%"


def quote_confidence(confidence: float) -> str:
    """A confidence level as a percentage, never rounded up to 100%."""
    # 1 − δ may have been rounded to just below the decimal that δ stands for.
    return quote_percent(min(confidence + 2e-16, 0.999999), "lower", 6)


def printable(text: str) -> str:
    """Text from files and labels, which must neither steer a terminal nor start a new line."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
