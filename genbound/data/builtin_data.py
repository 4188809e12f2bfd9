"""The built-in data set: scikit-learn's copy of the UCI handwritten digits."""

from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from genbound.data.array_info import ArrayInfo, Values, describe
from genbound.data.frames import Loader
from genbound.errors import NotFound

DIGITS = "digits"


def find_builtin(name: str) -> tuple[Mapping[str, ArrayInfo], Loader, None]:
    if name != DIGITS:
        raise NotFound(f"without a service the only data set is `{DIGITS}`; pass the values")
    return _digits_info(), _digits().__getitem__, None


@cache
def _digits() -> dict[str, Values]:
    # Importing scikit-learn for `load_digits` would cost each process a second.
    package = find_spec("sklearn")
    assert package
    assert package.origin
    path = Path(package.origin).parent / "datasets" / "data" / "digits.csv.gz"
    table = np.loadtxt(path, delimiter=",", dtype=np.uint8)
    table.flags.writeable = False
    return {"x": table[:, :-1], "y": table[:, -1]}


@cache
def _digits_info() -> dict[str, ArrayInfo]:
    return {name: describe(values) for name, values in _digits().items()}
