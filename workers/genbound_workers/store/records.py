"""What is stored about a job."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import orjson

from genbound.errors import GenboundError
from genbound_workers.logs import Origin
from genbound_workers.store.blobs import seal, unseal

ENDED_STATES = ("succeeded", "failed", "cancelled")
# Computes whatever is missing, and ends the run. The other steps are shards, counted from 0.
LAST_STEP = -1
_LAST_MICROSECOND = 10**16 - 1


class Run(NamedTuple):
    """One generation of a job. Each restart is a new one, with one outcome of its own."""

    owner: str
    job: str
    generation: int

    def __str__(self) -> str:
        return f"{self.owner}/{self.job}.{self.generation}"

    @classmethod
    def parse(cls, text: str) -> Self:
        owner, _, name = text.partition("/")
        job, generation = name.split(".")
        return cls(owner, job, int(generation))


class Step(NamedTuple):
    """What one process computes in one go: a shard, or the whole or the rest of a run."""

    run: Run
    number: int

    def __str__(self) -> str:
        return f"{self.run}#{self.number}"

    @classmethod
    def parse(cls, text: str) -> Self:
        run, _, number = text.partition("#")
        return cls(Run.parse(run), int(number))


class IndexLine(NamedTuple):
    """A run's line in an index. As text, lines sort newest first."""

    created_microseconds: int
    job: str
    generation: int
    experiment: str

    def __str__(self) -> str:
        age = _LAST_MICROSECOND - self.created_microseconds
        return f"{age:016d}.{self.job}.{self.generation}.{self.experiment}"

    @classmethod
    def parse(cls, text: str) -> Self:
        age, job, generation, experiment = text.split(".")
        return cls(_LAST_MICROSECOND - int(age), job, int(generation), experiment)

    def run(self, owner: str) -> Run:
        return Run(owner, self.job, self.generation)


@dataclass(frozen=True)
class Record:
    """A run as accepted or as ended. The last three fields stay JSON, so a poll parses little."""

    experiment: str
    version: int
    created_microseconds: int
    shards: int = 0
    inputs: list[str] = field(default_factory=list)
    # The limits of the gateway that accepted the run, which its workers enforce.
    max_core_seconds: float | None = None
    max_storage_bytes: int | None = None
    # The `Origin` of the submit that started the run.
    request_id: str | None = None
    trace: dict[str, str] | None = None
    state: str = "queued"
    finished: float | None = None
    expires: float | None = None
    # The sizes of the files that hold the result's arrays.
    outputs: dict[str, int] = field(default_factory=dict)
    plot_names: list[str] = field(default_factory=list)
    request: bytes = b"{}"
    # The result, or the problem document.
    answer: bytes = b"null"
    plots: bytes = b"{}"

    @property
    def ended(self) -> bool:
        return self.state in ENDED_STATES

    @property
    def origin(self) -> Origin:
        return Origin(self.request_id, self.trace)

    def brief(self) -> Self:
        """The record without its request and plots, and with only the summary of its result."""
        answer = self.answer
        if self.state == "succeeded":
            answer = orjson.dumps({"summary": orjson.loads(answer).get("summary")})
        return replace(self, request=b"{}", answer=answer, plots=b"{}")

    def index_line(self, run: Run) -> IndexLine:
        return IndexLine(self.created_microseconds, run.job, run.generation, self.experiment)

    def steps(self, run: Run) -> list[Step]:
        """Those that a run begins with."""
        return [Step(run, number) for number in range(self.shards) or [LAST_STEP]]

    def failing(self, error: GenboundError) -> Self:
        problem = error.problem.model_copy(update={"request_id": self.request_id})
        return replace(self, state="failed", answer=problem.model_dump_json().encode())

    def encode(self) -> bytes:
        facts = {name: value for name, value in vars(self).items() if not isinstance(value, bytes)}
        return seal(orjson.dumps(facts), self.request, self.answer, self.plots)

    @classmethod
    def decode(cls, content: bytes) -> Self | None:
        """The record that `encode` wrote, or None if it is damaged."""
        lines = unseal(content)
        if lines is None:
            return None
        return cls(**orjson.loads(lines[0]), request=lines[1], answer=lines[2], plots=lines[3])


class Ended(NamedTuple):
    """The news of a run's end."""

    run: Run
    experiment: str
    state: str
    seconds: float
    # Known only to the process that ended the run.
    origin: Origin = Origin()

    @classmethod
    def of(cls, run: Run, record: Record) -> Self:
        seconds = (record.finished or 0) - record.created_microseconds / 1e6
        return cls(run, record.experiment, record.state, max(seconds, 0), record.origin)
