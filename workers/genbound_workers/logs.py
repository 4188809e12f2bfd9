"""What the operator is told of events and faults, and what a caller is.

The log has one JSON object a line, on standard error, and never keys or callers' data.
"""

import errno
import logging
import os
import sys
import traceback
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any, NamedTuple

import orjson

from genbound.errors import GenboundError, Problem, TooLarge, Unavailable


class Origin(NamedTuple):
    """The request that the current work is for. For a job's steps, that is its submit."""

    request_id: str | None = None
    # The request's `traceparent` and `tracestate`, if it is part of a trace.
    trace: dict[str, str] | None = None


ORIGIN = ContextVar("origin", default=Origin())  # noqa: B039


def line(event: str, level: str, facts: dict[str, Any]) -> bytes:
    """A line of the log. It names the current `ORIGIN`."""
    entry = {"time": datetime.now(UTC), "level": level, "event": event, "pid": os.getpid(), **facts}
    request_id, trace = ORIGIN.get()
    if request_id:
        entry["request_id"] = request_id
    if trace:
        entry["trace_id"] = trace["traceparent"].split("-")[1]
    return orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE)


def write(lines: bytes) -> None:
    """Append to the log. A log on a full disk must not fail the work that it tells of."""
    with suppress(OSError):
        sys.stderr.write(lines.decode())


def log(event: str, level: str = "info", /, error: Any = None, **facts: Any) -> None:
    """Log an event, with the exception that caused it if there is one."""
    if error:
        # An exception's message may quote data, so give only its kind and its frames.
        frames = traceback.extract_tb(error.__traceback__)
        facts["exception"] = type(error).__name__
        facts["frames"] = [f"{each.filename}:{each.lineno} {each.name}" for each in frames]
    write(line(event, level, facts))


class _LibraryMessages(logging.Handler):
    """Turns what libraries log into lines of our log."""

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        log(record.getMessage().strip(), record.levelname.lower(), error)


def start_logging() -> None:
    """Send the warnings of libraries to our log."""
    logging.basicConfig(handlers=[_LibraryMessages()], level=logging.WARNING)
    # It reports an outage several times a second. The queue reports each once.
    logging.getLogger("docket").setLevel(logging.CRITICAL)


def is_disk_full(error: OSError) -> bool:
    """Whether a write failed for lack of room."""
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def identified(problem: Problem) -> Problem:
    """The problem with the id of the request that met it."""
    return problem.model_copy(update={"request_id": ORIGIN.get().request_id})


def as_problem(error: Exception, **facts: Any) -> GenboundError:
    """What is safe to show a caller. `facts` are logged, if the operator should see the error."""
    if isinstance(error, GenboundError):
        return error
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return TooLarge(
            "the work needed more than a process's memory limit; send less at once, or have "
            "GENBOUND_MAX_MEMORY_BYTES raised"
        )
    if isinstance(error, OSError):
        log("store failed", "error", reason=str(error), **facts)
        if is_disk_full(error):
            return Unavailable("the store's disk is full; delete some jobs or data sets")
        return Unavailable(f"the store failed ({error.strerror or 'no answer'}); try again later")
    log("internal error", "error", error=error, **facts)
    return GenboundError(f"a fault in genbound ({type(error).__name__}); the log has the details")
