"""`lossy-sgld`, which searches for its best noise, beside `sgld`, which has nothing to search."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import genbound
from benchmarks.harness import Comparison, raced
from genbound.operations.catalogue import find_bound


def measure(_data: Path) -> Iterator[Comparison]:
    names = ("lossy-sgld", "sgld")
    calls = [partial(genbound.bound, name, **find_bound(name).example) for name in names]
    for call in calls:
        call()
    (lossy, _), (plain, _) = raced(*calls)
    yield Comparison(
        "`lossy-sgld` in the library",
        lossy * 1e6,
        "genbound: `sgld`",
        plain * 1e6,
        None,
        0.67,
        "µs",
    )
