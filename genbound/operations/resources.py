"""What the service answers about jobs and operations."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from genbound.errors import Problem
from genbound.reports.display import Displayed

ResultT = TypeVar("ResultT")
State = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class JobOutline(Displayed):
    """A job without its request and result."""

    id: str = Field(description="A hash of the experiment, its version, the owner and the request.")
    experiment: str
    version: int = Field(description="Of the experiment's mathematics.")
    state: State
    done: bool = Field(description="Whether the job has ended, in any way.")
    progress: float = Field(ge=0, le=1)
    waiting_for: str | None = Field(
        None, description="What holds an unfinished job up, other than its turn: a full disk."
    )
    cached: bool = Field(description="True if a submit was answered from an earlier run.")
    created_at: datetime
    finished_at: datetime | None
    expires_at: datetime | None = Field(
        description="When the result may be removed. Null if it is unfinished, pinned or kept."
    )
    pinned: bool
    plots: list[str] = Field(description="Names to fetch at `/v1/jobs/{id}/plots/{plot}`.")
    error: Problem | None = Field(description="Why the job failed.")


class Job(JobOutline, Generic[ResultT]):
    """A run of an experiment, with its request and, once it succeeds, its result."""

    request: dict[str, Any] = Field(description="As submitted; large arrays are references.")
    result: ResultT | None = Field(description="Null until the job succeeds.")


class AnyJob(Job[dict[str, Any]]):
    """A job of any experiment."""


class ListedJob(JobOutline):
    """A job without its request and result, but with what tells it from others."""

    summary: str | None = Field(description="The result's verdict. Null until the job succeeds.")
    filenames: list[str] = Field(description="Of the uploads that it reads, unless since deleted.")


class JobPage(Displayed):
    """One page of an owner's jobs, newest first."""

    jobs: list[ListedJob]
    next_cursor: str | None = Field(description="Pass it as `cursor`; null on the last page.")


Topic = Literal["quality", "test-size", "leaks", "signals", "papers"]


class Form(BaseModel):
    """One of the ways to write an operation's request."""

    title: str
    fields: list[str] = Field(
        description="The fields that come with this form. One that no form lists serves them all."
    )
    example: dict[str, Any] = Field(description="A whole request in this form.")


class UseCase(BaseModel):
    """A task that people know by a name of its own, and the fields of an operation that do it."""

    title: str
    advice: str = Field(description="What to bring, and what to fill in.")
    main_fields: list[str] = Field(description="In place of the operation's own.")
    required: list[str] = Field([], description="Without these fields it would be another task.")
    request: dict[str, Any] = Field({}, description="The values that it starts with.")
    reads_logs: bool = Field(False, description="Whether it starts from an evaluation's log.")


class CatalogueEntry(Displayed):
    """An operation as the service lists it: its words, its fields and an example."""

    name: str
    version: int
    title: str
    statement: str
    assumptions: list[str]
    source: str
    request_schema: dict[str, Any] = Field(
        validation_alias="schema", serialization_alias="schema", description="Of the request."
    )
    example: dict[str, Any]
    topic: Topic = Field(description="The question that it answers.")
    topic_title: str = Field(description="That question in plain words.")
    topic_rank: int = Field(description="The topic's place among the topics; the lowest leads.")
    rank: int = Field(description="Its place within the topic; the lowest leads.")
    forms: list[Form] = Field(description="Empty if the request has only one form.")
    use_cases: list[UseCase]
    main_fields: list[str] = Field(description="The few fields that most people set.")
    advanced_fields: list[str] = Field(description="All the others.")
    paired_fields: list[tuple[str, str]] = Field(
        description="Fields that give a row for each example. In two files, `on` matches the rows."
    )
    parameter_fields: list[str] = Field(description="Fields that take a model, or a part of one.")
    outputs: dict[str, str] = Field(description="What each array or table of the result holds.")
    sweep_example: dict[str, Any] | None = Field(None, description="Of a bound.")
    solve_example: dict[str, Any] | None = Field(None, description="Of a bound.")


class Health(Displayed):
    """The answer to a health check."""

    status: Literal["alive", "ready"]
    version: str = Field(description="Of genbound.")
