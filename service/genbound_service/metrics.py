"""What a gateway tells Prometheus."""

from functools import cache

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from genbound_workers.queue import Counts
from genbound_workers.store.records import Ended

_REQUEST_SECONDS = [0.0005, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60]
_JOB_SECONDS = [0.01, 0.1, 0.5, 1, 5, 15, 60, 300, 1800, 7200]


class Metrics:
    """One gateway's counters and histograms."""

    def __init__(self) -> None:
        registry = self._registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Histogram(
            "genbound_request_seconds",
            "From a request's arrival to its answer's first byte.",
            ["route", "status"],
            buckets=_REQUEST_SECONDS,
            registry=registry,
        )
        self._submissions = Counter(
            "genbound_submissions",
            "Accepted submits: `new`, `joined` to a live job, or `cached`.",
            ["experiment", "outcome"],
            registry=registry,
        )
        # Finding a series by its labels takes longer than counting in it.
        self._request_series = cache(self._requests.labels)
        self._submission_series = cache(self._submissions.labels)
        self._jobs = Histogram(
            "genbound_job_seconds",
            "From a job's acceptance to its end, on any worker.",
            ["experiment", "state"],
            buckets=_JOB_SECONDS,
            registry=registry,
        )
        self._up = Gauge("genbound_queue_up", "1 if the queue answers.", registry=registry)
        self._gauges = [
            Gauge("genbound_queue_depth", "Steps that wait for a slot.", registry=registry),
            Gauge("genbound_running_steps", "Steps that are computing.", registry=registry),
            Gauge("genbound_worker_slots", "Slots that are warm and present.", registry=registry),
        ]

    def answered(self, route: str, status: int, seconds: float) -> None:
        self._request_series(route, status).observe(seconds)

    def submitted(self, experiment: str, outcome: str) -> None:
        self._submission_series(experiment, outcome).inc()

    def ended(self, ended: Ended) -> None:
        self._jobs.labels(ended.experiment, ended.state).observe(ended.seconds)

    def render(self, counts: Counts | None) -> bytes:
        self._up.set(counts is not None)
        for gauge, count in zip(self._gauges, counts or [float("nan")] * 3, strict=True):
            gauge.set(count)
        return generate_latest(self._registry)
