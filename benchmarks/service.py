"""The gateway and the queue, in both modes, beside FastAPI alone and FastAPI with RQ."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count, islice, repeat, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import Comparison, timed
from benchmarks.load import in_turn, seconds_each, side_by_side
from genbound.operations.catalogue import find_bound, names
from genbound_workers.settings import Settings
from tests import jobs
from tests.cluster import Cluster, Gateway, Program, free_port, until

_BOUND = "/v1/bounds/test-set", {"n": 10_000, "errors": 84}
# A bound's rate, as a share of a bare echo's.
_BOUND_TARGET = 0.55
_RQ_WORKERS = {
    "FastAPI and RQ": "benchmarks.peer_service.WarmWorker",
    "the same, with RQ's SimpleWorker": "rq.SimpleWorker",
}
_TRIVIAL = {
    "certify": lambda n: {"losses": [0, 1, 0], "candidates": n + 1},
    "sparse-encode": lambda n: jobs.quick(n)[1],
}


def start_peer(cluster: Cluster, worker: str | None = None) -> int:
    """The port of `peer_service`, which runs jobs if it is given an RQ worker's class."""
    port, tools = free_port(), Path(sys.executable).parent
    variables = {"PYTHONPATH": str(Path(__file__).parents[1])}
    commands = [
        [tools / "uvicorn", "benchmarks.peer_service:app", f"--port={port}", "--no-access-log"]
    ]
    if worker:
        variables["RQ_REDIS_URL"] = cluster.redis().url
        commands += [[tools / "rq", "worker", "--quiet", f"--worker-class={worker}"]] * 2
    for arguments in commands:
        cluster.add(Program(arguments, cluster.folder / "peer.log", variables))

    def answers() -> bool:
        with suppress(OSError):
            return bool(list(in_turn(port, "/echo", [{}])))
        return False

    until(answers)
    return port


def _rates(service: Gateway, peer: int, mode: str) -> Iterator[Comparison]:
    name, fields = jobs.quick()
    job = service.submit(name, fields, wait=60)
    service.http.post(_BOUND[0], json=_BOUND[1])
    for work, request, target in [
        ("One bound (`test-set`)", _BOUND, _BOUND_TARGET),
        ("A cached job", (f"/v1/experiments/{name}", fields), 0.5),
        ("A poll", (f"/v1/jobs/{job['id']}",), 0.5),
    ]:
        turns = [(service.port, *request), (peer, "/echo", _BOUND[1])] * 3
        times = [seconds_each(*turn) for turn in turns]
        ours, theirs = statistics.median(times[::2]), statistics.median(times[1::2])
        note = f"{1 / ours:,.0f} against {1 / theirs:,.0f} requests a second"
        yield Comparison(
            f"{work}, {mode}", ours, "limit: a bare FastAPI echo", theirs, None, target, note=note
        )


def _every_bound(service: Gateway, peer: int) -> Iterator[Comparison]:
    ratios = {}
    for name in names("bounds"):
        example = find_bound(name).example
        service.http.post(f"/v1/bounds/{name}", json=example)
        ratios[name] = (
            seconds_each(peer, "/echo", example),
            seconds_each(service.port, f"/v1/bounds/{name}", example),
        )
    theirs, ours = map(statistics.geometric_mean, zip(*ratios.values(), strict=True))
    shares = {name: echo / bound for name, (echo, bound) in ratios.items()}
    below = [f"`{name}` {share:.2f}" for name, share in shares.items() if share < _BOUND_TARGET]
    work, note = "Every bound's example, geometric mean", f"below target: {', '.join(below)}"
    yield Comparison(
        work, ours, "limit: a bare FastAPI echo", theirs, None, _BOUND_TARGET, note=note
    )


def _sweeps(service: Gateway) -> Iterator[Comparison]:
    for name in ("cmi", "test-set", "pac-bayes", "overcomplete", "projected-cmi"):
        fields, path = find_bound(name).example, f"/v1/bounds/{name}"
        body = {"fixed": fields, "grid": {"n": {"start": 1e7, "stop": 1e9, "points": 10_000}}}
        sweeps = [seconds for seconds, _ in in_turn(service.port, f"{path}/sweep", [body] * 6)]
        singles = sum(seconds for seconds, _ in in_turn(service.port, path, [fields] * 200))
        work = f"A sweep of `{name}` over 10,000 points"
        yield Comparison(
            work, statistics.median(sweeps), "genbound: 200 single requests", singles, None, 1
        )


def _trivial_jobs(ports: dict[str, int], mode: str) -> Iterator[Comparison]:
    for name, make in _TRIVIAL.items():
        path, bodies = f"/v1/experiments/{name}", map(make, count(1000))
        warm, alone, together = (list(islice(bodies, size)) for size in (64, 200, 400))
        found = {}
        for who, port in ports.items():
            side_by_side(port, path, warm)
            seconds, answers = zip(*in_turn(port, path, alone), strict=True)
            summaries = [json.loads(each)["result"]["summary"] for each in answers]
            found[who] = statistics.median(seconds), side_by_side(port, path, together), summaries
        ours, work = found.pop("genbound"), f"A trivial `{name}` job, {mode}"
        for who, theirs in found.items():
            yield Comparison(f"{work}: latency", ours[0], who, theirs[0], ours[2] == theirs[2], 2)
            note = f"{1 / ours[1]:.0f} against {1 / theirs[1]:.0f} jobs a second"
            yield Comparison(f"{work}: 16 callers", ours[1], who, theirs[1], None, 3, note=note)


def _under_load(service: Gateway, mode: str, data: Path) -> Comparison:
    def slowest_percent(going_on: Callable[[object], bool]) -> float:
        seconds = []
        for taken, _ in in_turn(service.port, _BOUND[0], takewhile(going_on, repeat(_BOUND[1]))):
            seconds.append(taken)
            time.sleep(0.002)
        return float(np.quantile(seconds, 0.99))

    end = time.monotonic() + 5
    idle = slowest_percent(lambda _: time.monotonic() < end)
    busy = [service.started(service.submit(*jobs.slow(100, seed))) for seed in range(2)]
    upload = ["curl", "-sf", "-F", f"file=@{data / 'mnist-train.npz'}"]
    upload += [f"{service.url}/v1/datasets"] * 5
    with subprocess.Popen(upload, stdout=subprocess.DEVNULL) as uploads:
        loaded = slowest_percent(lambda _: uploads.poll() is None)
    assert uploads.returncode == 0
    for job in busy:
        service.http.delete(f"/v1/jobs/{job['id']}")
    work = f"p99 of a bound while workers are busy and MNIST uploads, {mode}"
    return Comparison(work, loaded, "genbound: when idle", idle, None, 0.2)


def _start(service: Gateway) -> Comparison:
    seeds = count(10**6)

    def first_result() -> None:
        service.start()
        until(lambda: service.status("/healthz"), pause=0.01)
        assert service.submit(*jobs.quick(next(seeds)), wait=60)["state"] == "succeeded"

    ours, theirs = [], []
    imports = [sys.executable, "-c", "import numpy, scipy, numba, fastapi"]
    for _ in range(5):
        service.terminate()
        theirs.append(timed(lambda: subprocess.run(imports, check=True), 1)[0])
        ours.append(timed(first_result, 1)[0])
    work, baseline = (
        "From `genbound serve` to a result",
        "limit: importing numpy, scipy, numba, FastAPI",
    )
    return Comparison(work, statistics.median(ours), baseline, statistics.median(theirs), None, 0.5)


def measure(data: Path) -> Iterator[Comparison]:
    for mode in ("embedded", "redis"):
        with TemporaryDirectory() as folder, Cluster(folder) as cluster:
            service = cluster.service(mode, workers=2, niceness=Settings.niceness, preload=True)
            peers = {name: start_peer(cluster, worker) for name, worker in _RQ_WORKERS.items()}
            peer = peers["FastAPI and RQ"]
            yield from _rates(service, peer, mode)
            yield from _trivial_jobs({"genbound": service.port, **peers}, mode)
            yield _under_load(service, mode, data.resolve())
            if mode == "embedded":
                yield from _sweeps(service)
                yield _start(service)
                yield from _every_bound(service, peer)
