import time

import pytest

from genbound.operations.catalogue import find_experiment
from genbound.operations.operation import no_progress
from genbound_workers import dispatch, intake
from genbound_workers.settings import Settings
from genbound_workers.steps import run_step
from genbound_workers.store import Store


class Owner:
    """What a gateway and a worker do with one owner's jobs, in this process."""

    def __init__(self, settings):
        self.settings, self.store = settings, Store(settings)
        self.jobs, self.datasets = self.store.jobs("default"), self.store.datasets("default")

    def submit(self, name, fields=None):
        fields = fields or find_experiment(name).example
        submission = intake.prepare(self.store, self.settings, "default", name, fields)
        return intake.accept(self.store, self.settings, submission)[0].run

    def compute(self, run):
        while steps := dispatch.missing_steps(self.store, run)[0]:
            run_step(self.store, steps[0], no_progress)
        return self.jobs.get_run(run)

    def run(self, name, fields=None):
        return self.compute(self.submit(name, fields))

    def can_read(self, dataset):
        try:
            arrays = self.datasets.find(dataset).arrays
        except LookupError:
            return False
        return all(array.load() is not None for array in arrays.values())


@pytest.fixture
def owner_with(tmp_path):
    return lambda folder="data", **settings: Owner(Settings(data_dir=tmp_path / folder, **settings))


@pytest.fixture
def owner(owner_with):
    return owner_with()


@pytest.fixture
def pass_days(monkeypatch):
    def forward(days):
        before = time.time
        monkeypatch.setattr(time, "time", lambda: before() + days * 86_400)

    return forward
