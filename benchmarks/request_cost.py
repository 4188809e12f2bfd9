"""The processor time of a request, here and in another checkout, such as the last release's.

    python -m benchmarks.request_cost OTHER_CHECKOUT

Unlike a rate, it changes little when the machine is busy. It counts all of a service's processes.
"""

import os
import statistics
import sys
from collections.abc import Callable
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.load import side_by_side
from tests import jobs
from tests.cluster import Cluster, Gateway

_ROUNDS = 9
_SEEDS = count(1000)
_WORK: dict[str, Callable[[], tuple[str, list[object]]]] = {
    "A bound": lambda: ("/v1/bounds/test-set", [{"n": 10_000, "errors": 84}] * 3000),
    "A trivial job": lambda: (
        "/v1/experiments/sparse-encode",
        [jobs.quick(next(_SEEDS))[1] for _ in range(128)],
    ),
}


def _start(cluster: Cluster, checkout: Path) -> Gateway:
    folders = [checkout, checkout / "workers", checkout / "service", os.getenv("PYTHONPATH", "")]
    variables = {"PYTHONPATH": ":".join(map(str, folders))}
    return cluster.serve(variables, data_dir=cluster.folder / str(len(cluster.programs)))


def _seconds_each(service: Gateway, path: str, bodies: list[object]) -> float:
    def used() -> float:
        processes = [psutil.Process(service.process.pid), *service.descendants()]
        return float(sum(sum(each.cpu_times()[:4]) for each in processes))

    before = used()
    side_by_side(service.port, path, bodies)
    return (used() - before) / len(bodies)


def main(other: str) -> None:
    with TemporaryDirectory() as folder, Cluster(folder) as cluster:
        services = [_start(cluster, each) for each in (Path(__file__).parents[1], Path(other))]
        for name, work in _WORK.items():
            # The first round only warms up.
            _, *rounds = (
                [_seconds_each(each.ready(), *work()) for each in services] for _ in range(_ROUNDS)
            )
            here, there = map(statistics.median, zip(*rounds, strict=True))
            print(
                f"{name}: {here * 1e6:.0f} µs here, {there * 1e6:.0f} µs there, "
                f"so {there / here:.0%} of that rate"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
