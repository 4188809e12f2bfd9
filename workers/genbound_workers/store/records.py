"""What is stored about a job."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import orjson

from genbound.errors import GenboundError
from genbound_workers.store.sealed import seal, unseal

ENDED_STATES = ("succeeded", "failed", "cancelled")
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


class Listing(NamedTuple):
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

    def listing(self, run: Run) -> Listing:
        return Listing(self.created_microseconds, run.job, run.generation, self.experiment)

    def failing(self, error: GenboundError) -> Self:
        return replace(self, state="failed", answer=error.problem.model_dump_json().encode())

    def encode(self) -> bytes:
        facts = {name: value for name, value in vars(self).items() if not isinstance(value, bytes)}
        return seal(orjson.dumps(facts), self.request, self.answer, self.plots)

    @classmethod
    def decode(cls, content: bytes) -> Self | None:
        """None if it is damaged."""
        lines = unseal(content)
        if lines is None:
            return None
        return cls(**orjson.loads(lines[0]), request=lines[1], answer=lines[2], plots=lines[3])
