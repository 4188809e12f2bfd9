"""Every bound and experiment through every interface, beside the library, which is their limit.

Each figure is the processor time of all the processes involved, and then, in brackets, the time
that the caller waited. Processes are warm, and no answer comes from the cache.
"""

import json
import resource
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

import genbound
from benchmarks.harness import Comparison
from benchmarks.load import in_turn
from benchmarks.workloads import taking_data, workload
from genbound.operations.catalogue import find_bound, find_experiment, names
from genbound_workers.settings import Settings
from tests.cluster import COMMAND, Cluster, Gateway

_REPEATS = 50


class Timing(NamedTuple):
    processor: float
    waited: float
    answer: Any

    def __str__(self) -> str:
        return f"{1000 * self.processor:,.2f} ({1000 * self.waited:,.2f})"


def _service_seconds(service: Gateway) -> dict[int, float]:
    """By process. This is Linux's `clock_getcpuclockid`; psutil counts in steps of 10 ms."""
    ids = [service.process.pid, *(each.pid for each in service.descendants())]
    return {pid: time.clock_gettime(~pid << 3 | 2) for pid in ids}


def _own_seconds() -> float:
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _timing(call: Callable[[], Any], service: Gateway | None = None, repeats: int = 1) -> Timing:
    before = _service_seconds(service) if service else {}
    own, start = _own_seconds(), time.perf_counter()
    for _ in range(repeats):
        answer = call()
    waited, used = time.perf_counter() - start, _own_seconds() - own
    after = _service_seconds(service) if service else {}
    used += sum(seconds - before.get(pid, 0) for pid, seconds in after.items())
    return Timing(used / repeats, waited / repeats, answer)


def _command(body: Any, *words: str) -> Any:
    command = [COMMAND, *words, "--request=-", "--json"]
    return json.loads(subprocess.check_output(command, input=json.dumps(body).encode()))


def _row(work: str, ways: Mapping[str, Timing]) -> Comparison:
    """HTTP beside the library, and every interface in the note."""
    http, library = (1000 * ways[way].processor for way in ("HTTP", "library"))
    agrees = all(each.answer == ways["library"].answer for each in ways.values())
    note = "; ".join(f"{way} {timing}" for way, timing in ways.items())
    return Comparison(
        f"{work} over HTTP", http, "limit: the library", library, agrees, None, "ms", note
    )


def bound(service: Gateway, client: genbound.Client, name: str) -> Comparison:
    fields = dict(find_bound(name).example)
    answers = in_turn(service.port, f"/v1/bounds/{name}", [fields] * (1 + _REPEATS))
    calls = {
        "library": (lambda: genbound.bound(name, **fields).value, None),
        "HTTP": (lambda: json.loads(next(answers)[1])["value"], service),
        "client": (lambda: client.bound(name, **fields).value, service),
    }
    ways = {}
    for way, (call, server) in calls.items():
        call()
        ways[way] = _timing(call, server, _REPEATS)
    ways["command"] = _timing(lambda: _command(fields, "bound", name)["value"])
    return _row(f"`{name}`", ways)


def _run_ways(
    service: Gateway, client: genbound.Client, name: str, fields: Any, body: Any
) -> dict[str, Timing]:
    """`body` is the request as JSON. The client sends `fields`, and downloads the arrays."""

    def over_http() -> str:
        job = json.loads(next(in_turn(service.port, f"/v1/experiments/{name}", [body]))[1])
        assert not job["cached"]
        return str(job["result"]["summary"])

    genbound.run(name, **fields)
    ways = {"library": _timing(lambda: genbound.run(name, **fields).summary)}
    calls = {
        "first job": over_http,
        "HTTP": over_http,
        "client": lambda: client.run(name, **fields).summary,
        "command": lambda: _command(body, "run", name, f"--url={service.url}")["result"]["summary"],
    }
    for way, call in calls.items():
        ways[way] = _timing(call, service)
        _forget_jobs(service, client)
    return ways


def _forget_jobs(service: Gateway, client: genbound.Client) -> None:
    for job in client.jobs():
        client.delete(job)
    for shared in service.log.parent.glob("data/owners/default/*/*.part"):
        shared.unlink()


def example(service: Gateway, client: genbound.Client, name: str) -> Comparison:
    operation = find_experiment(name)
    fields = dict(operation.example)
    if "reproducible" in operation.request.model_fields:
        fields["reproducible"] = True
    ways = _run_ways(service, client, name, fields, fields)
    ways["--local"] = _timing(lambda: _command(fields, "run", name, "--local")["result"]["summary"])
    return _row(f"`{name}`, its example,", ways)


def usual_size(service: Gateway, client: genbound.Client, name: str) -> Comparison:
    """HTTP and the command name data that is stored already."""
    rows, fields = workload(name)
    body = client.wait(client.submit(name, **fields)).request
    _forget_jobs(service, client)
    ways = _run_ways(service, client, name, fields, body)
    del ways["first job"]
    return _row(f"`{name}`, {rows:,} rows,", ways)


def measure(_: Path) -> Iterator[Comparison]:
    with TemporaryDirectory() as folder, Cluster(folder) as cluster, threadpool_limits(1):
        service = cluster.service("embedded", niceness=Settings.niceness, preload=True)
        with genbound.Client(service.url, progress=False) as client:
            yield from (bound(service, client, name) for name in names("bounds"))
            yield from (example(service, client, name) for name in names("experiments"))
            yield from (usual_size(service, client, name) for name in taking_data())
