"""Many bounds, or many jobs, in one call to the service."""

from typing import Annotated, Any, Generic, TypeVar

from pydantic import Field, SkipValidation

from genbound.errors import Problem
from genbound.fields import Model
from genbound.operations.resources import AnyJob
from genbound.results import Answer, Bound

ResultT = TypeVar("ResultT")
MAX_BOUNDS = 10_000
MAX_JOBS = 1000


class BoundCall(Model):
    """One request within a batch."""

    bound: str = Field(description="The bound's name.")
    fields: dict[str, Any] = Field(description="Its request.")


class BatchRequest(Model):
    """Requests for any bounds, to be answered in one call."""

    # Each is checked later, so that a bad one spoils no other.
    requests: list[Annotated[BoundCall, SkipValidation]] = Field(max_length=MAX_BOUNDS)


class PollRequest(Model):
    """The jobs to be fetched in one call."""

    ids: list[str] = Field(max_length=MAX_JOBS, description="The jobs' ids.")


class Outcome(Answer, Generic[ResultT]):
    """What a call of its own would have answered. Exactly one of the two is null."""

    result: ResultT | None
    problem: Problem | None


class BoundOutcome(Outcome[Bound]):
    """A Bound, or why there is none."""


class JobOutcome(Outcome[AnyJob]):
    """A job, or why there is none."""


class BatchAnswer(Answer):
    """An outcome for each request of a batch."""

    results: list[BoundOutcome] = Field(description="In the order of the requests.")


class PollAnswer(Answer):
    """An outcome for each job of a poll."""

    results: list[JobOutcome] = Field(description="In the order of the ids.")
