"""The built-in data set: scikit-learn's copy of the UCI handwritten digits."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from genbound.data.arrays import Array
from genbound.data.contents import Contents
from genbound.errors import NotFound

DIGITS = "digits"


@cache
def find_builtin(name: str) -> Contents:
    """The data set that needs no upload."""
    if name != DIGITS:
        raise NotFound(f"without a service the only data set is `{DIGITS}`; pass the values")
    # Importing scikit-learn for `load_digits` would cost each process a second.
    package = find_spec("sklearn")
    assert package
    assert package.origin
    path = Path(package.origin).parent / "datasets" / "data" / "digits.csv.gz"
    table = np.loadtxt(path, delimiter=",", dtype=np.uint8)
    table.flags.writeable = False
    return Contents({"x": Array(table[:, :-1]), "y": Array(table[:, -1])})
