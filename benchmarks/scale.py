"""Large data, many workers, many jobs, and how soon faults are mended."""

import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil
import pyarrow.csv
from threadpoolctl import threadpool_limits

import genbound
from benchmarks.encoding import agree, spams_codes
from benchmarks.harness import ALLOWED, Comparison, load, memory, timed
from benchmarks.load import in_turn, side_by_side
from genbound_workers.settings import Settings
from genbound_workers.store import Store, removal
from genbound_workers.store.records import Run
from tests import jobs
from tests.cluster import COMMAND, Cluster, Gateway, Program, is_alive, until

_EARLIER_RELEASE = "a771a90"


def _memory(program: Program, kind: str) -> list[float]:
    """Of each of its processes."""
    return [memory(kind, each.pid) for each in [program.process, *program.descendants()]]


def _mnist(cluster: Cluster, data: Path) -> Iterator[Comparison]:
    service = cluster.service("embedded", workers=2, niceness=Settings.niceness)
    x, y = load(data, "mnist-train")
    dictionary = genbound.sparse.learn_dictionary(x, 400, 0.1, steps=40).dictionary
    with genbound.Client(service.url, progress=False) as client:
        fields = {"samples": client.upload(x), "dictionary": client.upload(dictionary)}
        fresh = (0.1 + 1e-12 * n for n in count())
        ours, theirs = [], []
        for _ in range(5):
            seconds, result = timed(
                lambda: client.run("sparse-encode", **fields, l1=next(fresh)), 1
            )
            ours.append(seconds)
            with threadpool_limits(2):
                seconds, codes = timed(partial(spams_codes, x, dictionary, 0.1, 2), 1)
            theirs.append(seconds)
        work = "All of MNIST, 400 atoms, as a job: from submit to downloaded codes"
        medians, agrees = (
            map(statistics.median, (ours, theirs)),
            agree(x, dictionary, 0.1, result.codes, codes),
        )
        yield Comparison(work, next(medians), "SPAMS in process", next(medians), agrees, 3)
        train = {"x": fields["samples"], "y": y}
        model = client.run("sparse-train", train=train, atoms=400, epochs=1).model
        for name in ("predict", "dictionary-analyze", "sparse-stability"):
            client.wait(client.submit(name, samples=fields["samples"], model=model))
    work = "The largest process, after all of MNIST with 400 atoms through each sparse experiment"
    yield Comparison(work, max(_memory(service, "VmHWM")), ALLOWED, 1500, None, 1, "MB")


def _uploads(cluster: Cluster, _: Path) -> Iterator[Comparison]:
    chance = np.random.default_rng(0)
    for kind, shape, read in [
        ("npy", (12_500, 1000), np.load),
        ("csv", (100_000, 50), lambda path: np.column_stack(pyarrow.csv.read_csv(path).columns)),
    ]:
        service = cluster.serve(data_dir=cluster.folder / kind).ready()
        ours, theirs, peaks = [], [], []
        for rows in (10, shape[0], shape[0], shape[0]):
            values, path = chance.normal(size=(rows, shape[1])), cluster.folder / f"upload.{kind}"
            if kind == "npy":
                np.save(path, values)
            else:
                pyarrow.csv.write_csv(
                    pyarrow.table({f"c{i}": c for i, c in enumerate(values.T)}), path
                )
            subprocess.run(["sync"], check=True)
            send = ["curl", "-sf", "-F", f"file=@{path}", f"{service.url}/v1/datasets"]
            ours.append(timed(partial(subprocess.check_output, send), 1)[0])
            theirs.append(timed(partial(read, path), 1)[0])
            peaks.append(sum(_memory(service, "VmHWM")))
        work = f"Uploading {path.stat().st_size / 1e6:.0f} MB of {kind}"
        yield Comparison(
            work,
            statistics.median(ours[1:]),
            "limit: the bare reader",
            statistics.median(theirs[1:]),
            None,
            0.5,
        )
        grown = peaks[-1] - peaks[0]
        yield Comparison(
            f"{work}: memory", grown, "limit: the array", values.nbytes / 1e6, None, 1 / 3, "MB"
        )


def _two_workers(cluster: Cluster, _: Path) -> Iterator[Comparison]:
    service, seeds = cluster.service("redis", niceness=Settings.niceness), count()
    second = cluster.worker(redis=cluster.programs[0].url, niceness=Settings.niceness)
    times: dict[int, list[float]] = {1: [], 2: []}
    for workers in (2, 1) * 3:
        until(lambda n=workers: f"genbound_worker_slots {n}" in service.http.get("/metrics").text)
        service.submit(*jobs.sharded(2, next(seeds)), wait=600)
        times[workers].append(
            timed(lambda: service.submit(*jobs.sharded(15, next(seeds)), 600), 1)[0]
        )
        second.terminate() if workers == 2 else second.start()
    two, one = (statistics.median(times[workers]) for workers in (2, 1))
    yield Comparison(
        "A sharded `recall-game` on two workers", two, "genbound: one worker", one, None, 1.8
    )


def _ten_times(cluster: Cluster, data: Path) -> Iterator[Comparison]:
    x = load(data, "usps-train")[0].astype(np.float32)
    dictionary, found = genbound.sparse.learn_dictionary(x, 200, 0.1).dictionary, []
    for copies in (10, 100):
        service = cluster.serve(data_dir=cluster.folder / str(copies), workers=2).ready()
        with genbound.Client(service.url, progress=False) as client:
            fields = {"samples": client.upload(np.tile(x, (copies, 1))), "dictionary": dictionary}
            client.run("sparse-encode", **fields, l1=0.2)
            seconds, _ = timed(partial(client.run, "sparse-encode", **fields, l1=0.1), 1)
        found.append((seconds, max(_memory(service, "VmHWM"))))
        service.kill()
    work, tenth = "`sparse-encode` of 729,100 rows", "limit: ten times 72,910 rows"
    yield Comparison(work, found[1][0], tenth, 10 * found[0][0], None, 1)
    yield Comparison(f"{work}: peak memory", found[1][1], tenth, 10 * found[0][1], None, 1, "MB")


def _many_jobs(cluster: Cluster, _: Path) -> Iterator[Comparison]:
    service = cluster.service("embedded")
    job = service.submit(*jobs.quick(), wait=60)["id"]
    paths = {"A poll": f"/v1/jobs/{job}", "A page of 50 jobs": "/v1/jobs"}
    paths["A page filtered to a rare experiment"] = "/v1/jobs?experiment=certify"
    service.submit("certify", {"losses": [0, 1]}, wait=60)
    store = Store(Settings(data_dir=cluster.data))
    stored, found, sweeps = store.jobs("default"), [], []
    expiring = Store(Settings(data_dir=cluster.data, result_seconds=0.1)).jobs("default")
    record: Any = stored.get(job).record  # type: ignore[union-attr]
    for numbers in (range(100), range(100, 100_000)):
        for n in numbers:
            # One job every ten seconds, going back eleven days.
            copy = replace(record, created_microseconds=record.created_microseconds - n * 10**7)
            stored.end(Run("default", f"{n:032x}", 1), copy)
        medians = (in_turn(service.port, path, [None] * 9) for path in paths.values())
        found.append([statistics.median(seconds for seconds, _ in each) for each in medians])
        for n in range(100):
            expiring.end(Run("default", f"{numbers.stop + n:016x}" + "f" * 16, 1), record)
        time.sleep(1.1)
        seconds, reviewed = timed(partial(removal.sweep, store), 1)
        assert reviewed == 100
        sweeps.append(seconds)
    for work, few, many in zip(paths, *found, strict=True):
        yield Comparison(f"{work} among 100,000", many, "genbound: among 100", few, None)
    yield Comparison(
        "A sweep of 100 expired jobs among 100,000",
        sweeps[1],
        "genbound: among 100",
        sweeps[0],
        None,
        0.5,
    )


def _steady_memory(cluster: Cluster, _: Path, mode: str) -> Iterator[Comparison]:
    service, seeds, held = cluster.service(mode, workers=2), count(), []
    for size in (5000, 25_000):
        bodies = [jobs.quick(next(seeds))[1] for _ in range(size)]
        side_by_side(service.port, "/v1/experiments/sparse-encode", bodies)
        held.append([size for each in cluster.programs for size in _memory(each, "RssAnon")])
    # A sweep may be under way, in a last process that lives only for it.
    before, after = max(zip(*held, strict=False), key=lambda sizes: sizes[1] - sizes[0])
    work = f"The process that grew most, after 30,000 jobs, {mode}"
    yield Comparison(work, after, "genbound: after 5,000", before, None, 0.95, "MB")


def _processor_seconds(program: Program) -> float:
    family = [psutil.Process(program.process.pid), *program.descendants()]
    return sum(sum(each.cpu_times()[:2]) for each in family)


def _job_costs(cluster: Cluster, _: Path) -> Iterator[Comparison]:
    service, path = cluster.service("redis", workers=2), "/v1/experiments/sparse-encode"
    bodies = [jobs.quick(seed)[1] for seed in range(3100)]
    side_by_side(service.port, path, bodies[:100])
    before = np.array([*map(_processor_seconds, cluster.programs)])
    side_by_side(service.port, path, bodies[100:])
    redis, *workers, gateway = ([*map(_processor_seconds, cluster.programs)] - before) / 3000
    for name, seconds in (("the gateway", gateway), ("Redis", redis)):
        work = f"A trivial job's processor time in {name}"
        yield Comparison(work, seconds, "genbound: in the workers", sum(workers), None)


def _earlier_release(folder: Path) -> dict[str, str]:
    """The variables with which `genbound` runs the release that had a queue of its own."""
    folder.mkdir()
    archive = ["git", "-C", str(Path(__file__).parents[1]), "archive", _EARLIER_RELEASE]
    subprocess.run(["tar", "-xC", folder], input=subprocess.check_output(archive), check=True)
    return {
        "PYTHONPATH": os.pathsep.join(str(folder / part) for part in ("", "workers", "service"))
    }


def _trivial_rate(cluster: Cluster, _: Path) -> Iterator[Comparison]:
    earlier, seeds = _earlier_release(cluster.folder / "earlier"), count()

    def seconds_each(service: Gateway) -> float:
        bodies = [jobs.quick(next(seeds))[1] for _ in range(240)]
        return side_by_side(service.port, "/v1/experiments/sparse-encode", bodies)

    for mode in ("embedded", "redis"):
        ours, theirs = (
            cluster.service(mode, 2, variables, data_dir=cluster.folder / f"{mode}-{number}")
            for number, variables in enumerate([None, earlier])
        )
        times = [seconds_each(service) for service in [ours, theirs] * 6][2:]
        now, before = statistics.median(times[::2]), statistics.median(times[1::2])
        work, note = f"A trivial job, 16 callers, {mode}", f"{1 / now:.0f} jobs a second"
        yield Comparison(work, now, "genbound: the last release", before, None, 0.8, note=note)
        for program in cluster.programs:
            program.kill()


def _mending(cluster: Cluster, _: Path) -> Iterator[Comparison]:
    service = cluster.service("redis")
    redis, first, _gateway = cluster.programs
    job = service.started(service.submit(*jobs.slow(100)))
    second = cluster.worker(redis=redis.url)
    until(lambda: "genbound_worker_slots 2" in service.http.get("/metrics").text)
    first.kill()
    seconds, busy = timed(partial(second.computing, job), 1)
    yield Comparison("A killed worker's job runs again after", seconds, ALLOWED, 15, None, 1)
    start = time.perf_counter()
    service.http.post(f"/v1/jobs/{job['id']}/cancel")
    until(lambda: not is_alive(busy), pause=0.001)
    seconds = time.perf_counter() - start
    yield Comparison("A cancel frees the core after", seconds, ALLOWED, 1, None, 1)
    seconds, _text = timed(partial(subprocess.check_output, [COMMAND, "--help"]), 9)
    yield Comparison("`genbound --help`", seconds, ALLOWED, 0.3, None, 1)


def measure(data: Path) -> Iterator[Comparison]:
    large_data = _mnist, _uploads, _ten_times
    steady = [partial(_steady_memory, mode=mode) for mode in ("embedded", "redis")]
    small_jobs = _trivial_rate, _job_costs, *steady, _many_jobs
    for part in (*large_data, _two_workers, _mending, *small_jobs):
        with TemporaryDirectory() as folder, Cluster(folder) as cluster:
            yield from part(cluster, data)
