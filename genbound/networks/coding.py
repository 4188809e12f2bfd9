"""The format of a network's code: what its bytes say, and how they are written and read.

Users keep these bytes, so nothing here may change without a new version number. The format uses
whole numbers only, and docs/derivations/networks.md specifies it.

Entropy-coding libraries write whole 32-bit words and round their probabilities in their own ways.
Here each byte loosens a certificate, and the rounding is part of the format.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from genbound.errors import InvalidInput

SUBSPACES = [(2 + level % 2) << (3 + level // 2) for level in range(16)]
# From 2⁻¹⁶ to 192, two to each doubling. All are exact as floats.
STEPS = [math.ldexp(2 + level % 2, level // 2 - 17) for level in range(48)]
MAX_MAGNITUDE = 255
FINGERPRINTS = 256
# A header takes 14 bits, and each tensor that is left unchanged takes less than one.
MIN_BYTES = 8
_VERSION, _VERSIONS = 0, 4
_PRECISION = 48


@dataclass(frozen=True)
class Description:
    """All that training learned: for each trainable tensor, a step and whole coordinates."""

    subspace: int
    steps: Sequence[float]
    coordinates: Sequence[Sequence[int]]


def allocate(subspace: int, sizes: Sequence[int]) -> list[int]:
    """Shares out the subspace's dimensions among tensors, in proportion to their sizes' roots."""

    def dimensions(rate: int) -> list[int]:
        return [min(size, 1 + rate * math.isqrt(size) // 2**16) for size in sizes]

    rate = bisect_right(range(2**29), subspace, key=lambda rate: sum(dimensions(rate))) - 1
    return dimensions(max(rate, 0))


def encode(description: Description, fingerprint: int) -> bytes:
    """The shortest string that `decode` reads as this description."""
    writer = _Writer()
    writer.number(_VERSION, _VERSIONS)
    writer.number(fingerprint, FINGERPRINTS)
    writer.number(SUBSPACES.index(description.subspace), len(SUBSPACES))
    changed = _Odds()
    for step, coordinates in zip(description.steps, description.coordinates, strict=True):
        if writer.flag(any(coordinates), changed):
            writer.number(STEPS.index(step), len(STEPS))
            nonzero, larger = _Odds(), _Odds()
            for coordinate in coordinates:
                if writer.flag(coordinate != 0, nonzero):
                    writer.number(coordinate < 0, 2)
                    for magnitude in range(1, min(abs(coordinate) + 1, MAX_MAGNITUDE)):
                        writer.flag(abs(coordinate) > magnitude, larger)
    return writer.finish()


def decode(code: bytes, fingerprint: int, sizes: Sequence[int]) -> Description:
    """Reads a code for a network with this fingerprint, whose trainable tensors have `sizes`."""
    reader = _Reader(code)
    if reader.number(_VERSIONS) != _VERSION:
        message = "this is not a network's code, or a later release of genbound wrote it"
        raise InvalidInput("code", message, code="unreadable")
    if reader.number(FINGERPRINTS) != fingerprint:
        raise InvalidInput(
            "network",
            "the code was made for another network. Give the one that training started from, with "
            "the same initial weights and buffers, and the same parameters frozen",
            code="mismatch",
        )
    subspace = SUBSPACES[reader.number(len(SUBSPACES))]
    changed, steps, tensors = _Odds(), [], []
    for dimensions in allocate(subspace, sizes):
        step, coordinates = STEPS[0], [0] * dimensions
        if reader.flag(changed):
            step, nonzero, larger = STEPS[reader.number(len(STEPS))], _Odds(), _Odds()
            for index in range(dimensions):
                if reader.flag(nonzero):
                    sign, magnitude = 1 - 2 * reader.number(2), 1
                    while magnitude < MAX_MAGNITUDE and reader.flag(larger):
                        magnitude += 1
                    coordinates[index] = sign * magnitude
        steps.append(step)
        tensors.append(coordinates)
    description = Description(subspace, steps, tensors)
    if encode(description, fingerprint) != code:
        raise InvalidInput("code", "it is damaged, cut short or too long", code="unreadable")
    return description


class _Odds:
    """The odds of no and yes, learned from the answers so far (Krichevsky and Trofimov's rule)."""

    def __init__(self) -> None:
        self.no = self.yes = 1

    def observe(self, answer: bool) -> bool:
        self.no += 2 * (not answer)
        self.yes += 2 * answer
        return answer


class _Writer:
    """An arithmetic coder. The strings that fit lie in [low, low + width) / 2^bits."""

    def __init__(self) -> None:
        self.low, self.width, self.bits = 0, 1 << _PRECISION, _PRECISION

    def number(self, value: int, count: int) -> None:
        self._narrow(value, 1, count)

    def flag(self, answer: bool, odds: _Odds) -> bool:
        self._narrow(odds.no * answer, odds.yes if answer else odds.no, odds.no + odds.yes)
        return odds.observe(answer)

    def _narrow(self, start: int, parts: int, total: int) -> None:
        unit = self.width // total
        self.low, self.width = self.low + unit * start, unit * parts
        while self.width < 1 << _PRECISION:
            self.low, self.width, self.bits = self.low << 8, self.width << 8, self.bits + 8

    def finish(self) -> bytes:
        """The shortest string that lies in the interval when zeros are appended to it."""
        length = 0
        while -self.low % (1 << self.bits - 8 * length) >= self.width:
            length += 1
        return (-(-self.low >> self.bits - 8 * length)).to_bytes(length)


class _Reader:
    """Follows a `_Writer`. `offset` is how far the string lies above the interval's low end."""

    def __init__(self, code: bytes) -> None:
        self.unread, self.offset, self.width = iter(code), 0, 1
        self._refill()

    def number(self, count: int) -> int:
        value = min(self.offset // (self.width // count), count - 1)
        self._narrow(value, 1, count)
        return value

    def flag(self, odds: _Odds) -> bool:
        answer = self.offset >= self.width // (odds.no + odds.yes) * odds.no
        self._narrow(odds.no * answer, odds.yes if answer else odds.no, odds.no + odds.yes)
        return odds.observe(answer)

    def _narrow(self, start: int, parts: int, total: int) -> None:
        unit = self.width // total
        self.offset, self.width = self.offset - unit * start, unit * parts
        self._refill()

    def _refill(self) -> None:
        while self.width < 1 << _PRECISION:
            self.offset, self.width = self.offset << 8 | next(self.unread, 0), self.width << 8
