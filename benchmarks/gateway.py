"""A batch beside single calls, and an upload beside receiving, hashing and flushing its bytes."""

import json
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import Comparison, timed
from benchmarks.load import in_turn, seconds_each
from benchmarks.service import start_peer
from genbound.operations.batches import MAX_BOUNDS
from genbound.operations.catalogue import find_bound, names
from tests.cluster import Cluster, Gateway


def _mixed_requests() -> Iterator[tuple[str, dict[str, object]]]:
    """Every bound in turn, with an `n` that never repeats."""
    bounds = names("bounds")
    for index in range(MAX_BOUNDS):
        name = bounds[index % len(bounds)]
        fields = dict(find_bound(name).example)
        yield name, fields | {"n": fields["n"] + index} if "n" in fields else fields


def _batch(service: Gateway) -> Iterator[Comparison]:
    requests, port = list(_mixed_requests()), service.port
    body = {"requests": [{"bound": name, "fields": fields} for name, fields in requests]}
    _, *runs = in_turn(port, "/v1/batch", [body] * 6)
    ours = statistics.median(seconds for seconds, _ in runs) / len(requests)
    results = [each["result"] for each in json.loads(runs[-1][1])["results"]]
    bounds, times, agrees = names("bounds"), [], True
    for index, name in enumerate(bounds):
        own = slice(index, 100 * len(bounds), len(bounds))
        bodies = [fields for _, fields in requests[own]]
        seconds, answers = zip(*in_turn(port, f"/v1/bounds/{name}", bodies), strict=True)
        times.append(statistics.median(seconds))
        agrees &= list(map(json.loads, answers)) == results[own]
    work = "A request in a batch of 10,000 for all the bounds"
    yield Comparison(
        work, ours, "genbound: single calls, in turn", statistics.mean(times), agrees, 10
    )
    crowded = [seconds_each(port, f"/v1/bounds/{n}", f, 1) for n, f in requests[: len(bounds)]]
    yield Comparison(
        work, ours, "genbound: single calls, 16 at once", statistics.mean(crowded), None, 10
    )


def _upload(service: Gateway, peer: int, folder: Path) -> Comparison:
    path, rng = folder / "upload.npy", np.random.default_rng(0)

    def send(url: str) -> float:
        command = ["curl", "-sf", "--noproxy", "*", "-F", f"file=@{path}", url]
        return timed(lambda: subprocess.check_output(command), 1)[0]

    rounds = []
    for _ in range(6):
        # New values each time, since a known upload is not written again.
        np.save(path, rng.random((125_000, 100)))
        rounds.append((send(f"{service.url}/v1/datasets"), send(f"http://127.0.0.1:{peer}/keep")))
    ours, theirs = map(statistics.median, zip(*rounds[1:], strict=True))
    baseline = "limit: receiving, hashing and flushing the bytes"
    return Comparison("An upload of 100 MB of npy", ours, baseline, theirs, None)


def measure(_: Path) -> Iterator[Comparison]:
    with TemporaryDirectory() as folder, Cluster(folder) as cluster:
        service = cluster.service("embedded")
        yield from _batch(service)
        yield _upload(service, start_peer(cluster), cluster.folder)
