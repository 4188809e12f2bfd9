"""Many jobs under many faults: `python -m tests.chaos.storm [JOBS FAULTS SEED]`."""

import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from tempfile import TemporaryDirectory

import psutil

from genbound import Client
from tests import jobs
from tests.cluster import Cluster, is_alive, until


class Faults:
    """Each public method is one fault, and mends it before it returns."""

    def __init__(self, cluster, chance, outage_seconds):
        self._chance, self._outage_seconds = chance, outage_seconds
        self._redis = cluster.redis()
        self._workers = [cluster.worker(redis=self._redis.url, drain_seconds=0.1) for _ in range(2)]
        self._gateway = cluster.serve(redis=self._redis.url, workers=0).ready()

    def _kill(self, program):
        children = program.descendants()
        program.kill()
        until(lambda: not any(map(is_alive, children)), 10)
        program.start()

    def _worker(self):
        worker = self._chance.choice(self._workers)
        until(lambda: worker.events("redis connected")[-1:] and len(worker.descendants()) > 2, 60)
        return worker

    def kill_compute_process(self):
        for leaf in self._worker().descendants()[-1:]:
            with suppress(psutil.NoSuchProcess):
                leaf.kill()

    def kill_worker(self):
        self._kill(self._worker())

    def terminate_worker(self):
        worker = self._worker()
        assert worker.terminate() == 0
        worker.start()

    def pause_worker(self):
        worker = self._worker()
        worker.pause()
        time.sleep(min(self._outage_seconds, 10))
        worker.resume()

    def kill_gateway(self):
        self._kill(self._gateway)

    def empty_redis(self):
        self._redis.command("FLUSHALL")

    def restart_redis(self):
        self._kill(self._redis)

    def stop_redis(self):
        self._redis.kill()
        time.sleep(self._outage_seconds)
        self._redis.start()


def storm(cluster, job_count, fault_count, seed, outage_seconds):
    """Asserts that every acknowledged job ends once, as on an undisturbed service."""
    chance = random.Random(seed)
    faults = Faults(cluster, chance, outage_seconds)
    kinds = [name for name in vars(Faults) if not name.startswith("_")]
    plan = chance.sample((kinds * fault_count)[:fault_count], fault_count)
    sorts = [jobs.quick] * 2 + [lambda n: jobs.slow(0.3, n), lambda n: jobs.sharded(0.5, n)]
    requests = [chance.choice(sorts)(number) for number in range(job_count)]
    started, accepted = time.monotonic(), []
    with Client(faults._gateway.url, patience=120) as client, ThreadPoolExecutor(4) as pool:
        for turn, kind in enumerate(plan):
            # Each fault strikes while a share of the jobs is being submitted and computed.
            share = requests[turn::fault_count]
            accepted += [(each, pool.submit(client.submit, each[0], **each[1])) for each in share]
            time.sleep(chance.uniform(0, 0.5))
            getattr(faults, kind)()
        ended = [(request, client.wait(job.result(), 600)) for request, job in accepted]
    seconds = time.monotonic() - started
    calm = cluster.serve(data_dir=cluster.folder / "calm", workers=2).ready()
    for job, expected in [(job, calm.submit(*request)) for request, job in ended]:
        assert job.result == calm.result(expected), job
        assert len(list(cluster.data.glob(f"owners/default/jobs/{job.id}/*.outcome"))) == 1
    return f"{len(ended)} jobs, none lost, in {seconds:.0f} s, under {dict(Counter(plan))}"


if __name__ == "__main__":
    with TemporaryDirectory() as folder, Cluster(folder) as whole:
        print(storm(whole, *map(int, sys.argv[1:] or [1000, 56, 0]), outage_seconds=30))
