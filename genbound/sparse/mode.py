"""What a code is asked to be: the choice among penalties, a count of atoms and an error."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, PlainValidator, StrictBool

from genbound.data.arrays import Vector
from genbound.data.needs import SameRowsAs
from genbound.errors import InvalidInput
from genbound.fields import Count, Model, NonNegative
from genbound.operations.formula import Check, Premise

# The largest violation of optimality that is returned, as a share of ‖sample‖·‖longest atom‖.
TOLERANCE = 1e-9
# Norms between this and its inverse keep every square, code and objective within range.
LARGEST_NORM = 1e100

_PLAIN = Premise(
    "plain-codes",
    "The codes have one `l1` for all atoms, and no `positive`, `nonzeros`, `max_error` or `mask`.",
)


@dataclass(frozen=True, eq=False)
class Mode:
    """What a code is asked to be: the settings of `encode` that a model stores."""

    # The largest of `atom_l1`, if that is given. It is 0 with `nonzeros` or `max_error`.
    l1: float
    l2: float = 0.0
    positive: bool = False
    nonzeros: int | None = None
    max_error: float | None = None
    atom_l1: Vector | None = None

    @classmethod
    def of(
        cls,
        l1: Any = None,
        l2: float = 0.0,
        positive: bool = False,
        nonzeros: int | None = None,
        max_error: float | None = None,
    ) -> Self:
        """The mode that these keywords of `encode` ask for. Refuses any that conflict."""
        if not (_is_number(l2) and 0 <= l2 <= LARGEST_NORM):
            raise InvalidInput(
                "l2", f"is {l2}; give a number from 0 to {LARGEST_NORM:g}", code="out_of_range"
            )
        if nonzeros is None and max_error is None:
            largest, atom_l1 = _penalties(l1, positive)
            return cls(largest, float(l2), bool(positive), atom_l1=atom_l1)
        if l1 is not None or l2:
            other = "max_error" if nonzeros is None else "nonzeros"
            raise InvalidInput(
                "l2" if l1 is None else "l1",
                f"conflicts with `{other}`; give only one of them",
                code="conflict",
            )
        if nonzeros is not None:
            check_count(nonzeros, "nonzeros")
        if max_error is not None and not (_is_number(max_error) and 0 <= max_error < math.inf):
            raise InvalidInput(
                "max_error",
                f"is {max_error!r}; give a finite number, 0 or more",
                code="out_of_range",
            )
        return cls(0.0, 0.0, bool(positive), nonzeros, max_error)

    @property
    def penalised(self) -> bool:
        return self.nonzeros is None and self.max_error is None

    @property
    def least_l1(self) -> float:
        return self.l1 if self.atom_l1 is None else self.atom_l1.info.minimum or 0.0

    def arguments(self) -> dict[str, Any]:
        """The keywords of `encode` that give this mode, without those that are not in use."""
        l1 = self.l1 if self.atom_l1 is None else self.atom_l1
        given = {
            "l1": l1 if self.penalised else None,
            "l2": self.l2,
            "positive": self.positive or None,
            "nonzeros": self.nonzeros,
            "max_error": self.max_error,
        }
        return {name: value for name, value in given.items() if value is not None}

    def check_atoms(self, atoms: int, field: str = "l1") -> None:
        """Refuse a list of penalties that has not one for each atom."""
        if self.atom_l1 is not None and self.atom_l1.shape != (atoms,):
            raise InvalidInput(
                field,
                f"has {self.atom_l1.shape[0]} entries; give one number, or one for each of the "
                f"{atoms} atoms",
                code="wrong_shape",
            )

    def is_plain(self, masked: bool = False) -> Check:
        """The condition under which margins and the learning bounds are proved."""
        plain = self.penalised and not self.positive and self.atom_l1 is None and not masked
        return _PLAIN.check(plain, "Encode with a single `l1` and none of those settings.")


def describe_zero_codes(mode: Mode, share: float) -> list[str]:
    """A sentence for a summary, if the penalty leaves this share of the codes empty."""
    if not mode.l1 or share < 0.1:
        return []
    return [f"The codes of {share:.0%} of the samples are zero; a lower `l1` would fill more."]


def _is_number(value: Any) -> bool:
    return type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))


def _penalties(l1: Any, positive: bool) -> tuple[float, Vector | None]:
    """The largest penalty, and each atom's own if several are given."""
    if l1 is None:
        raise InvalidInput(
            "l1", "is missing; give it, such as 0.1, or `nonzeros` or `max_error`", code="required"
        )
    l1 = l1.item() if isinstance(l1, np.ndarray) and not l1.ndim else l1
    least, largest, atom_l1 = l1, l1, None
    if not _is_number(l1):
        try:
            vector = Vector.of(l1)
        except ValueError:
            raise InvalidInput(
                "l1", "give a number, or a list with one for each atom", code="wrong_type"
            ) from None
        vector.check("l1")
        least, largest = vector.info.minimum, vector.info.maximum
        atom_l1 = vector if vector.shape != (1,) else None
    if not (least >= 0 and largest < math.inf and (largest or positive)):
        raise InvalidInput(
            "l1", f"is {least:g}; give a finite number above zero", code="out_of_range"
        )
    return float(largest), atom_l1


def check_count(value: Any, field: str) -> None:
    """Refuse anything but a whole number, 1 or more."""
    if not isinstance(value, int | np.integer) or isinstance(value, bool) or value < 1:
        raise InvalidInput(
            field,
            f"is {value!r}; give a whole number, 1 or more",
            code="out_of_range" if type(value) is int else "wrong_type",
        )


def check_longest_atom(norm: float, field: str = "dictionary") -> None:
    """Refuse a dictionary on a scale at which the solver would overflow."""
    if norm and not 1 / LARGEST_NORM <= norm <= LARGEST_NORM:
        raise InvalidInput(
            field,
            f"its longest atom must have a norm between {1 / LARGEST_NORM:g} and "
            f"{LARGEST_NORM:g}; rescale the atoms",
            code="out_of_range",
        )


def check_sample_norm(norm: float, row: int | None, field: str = "samples") -> None:
    """Refuse a sample so long that the solver would overflow."""
    if norm > LARGEST_NORM:
        raise InvalidInput(
            field,
            f"row {row} has a norm above {LARGEST_NORM:g}; rescale it, or set `normalize` to true",
            code="out_of_range",
        )


def _number_or_vector(value: Any) -> Any:
    if not np.isscalar(value):
        return Vector.parse(value)
    if not (_is_number(value) and math.isfinite(value)):  # type: ignore[arg-type]
        message = "give a finite number, without quotes, or a list with one for each atom"
        raise InvalidInput("", message, code="wrong_type")
    return float(value)  # type: ignore[arg-type]


_Penalty = NonNegative | Vector


class ModeFields(Model):
    """The fields of a request that choose a mode."""

    l1: (
        Annotated[_Penalty, PlainValidator(_number_or_vector, _Penalty), SameRowsAs("dictionary")]
        | None
    ) = Field(
        None,
        description="λ in ½‖x − zD‖² + λ‖z‖₁ + ½·l2·‖z‖²: one number, or one for each atom.",
    )
    l2: NonNegative = Field(0.0, description="The elastic net's weight.")
    positive: StrictBool = Field(False, description="Allow no negative entry in a code.")
    nonzeros: Count | None = Field(
        None, description="In place of `l1`: choose at most this many atoms, greedily."
    )
    max_error: NonNegative | None = Field(
        None,
        description="In place of `l1`: the code of least ‖z‖₁ whose squared residual is at most "
        "this. With `nonzeros`, the greedy choice stops there.",
    )

    def given_mode(self) -> Mode:
        """The mode that these fields ask for."""
        return Mode.of(self.l1, self.l2, self.positive, self.nonzeros, self.max_error)
