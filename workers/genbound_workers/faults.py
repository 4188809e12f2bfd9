"""Turns any exception into a problem that is safe to show a caller."""

from typing import Any

from genbound.errors import GenboundError, TooLarge, Unavailable
from genbound_workers.logs import log


def as_problem(error: Exception, **facts: Any) -> GenboundError:
    """`facts` go to the log, if the error is one that the operator should see."""
    if isinstance(error, GenboundError):
        return error
    if isinstance(error, MemoryError):
        return TooLarge(
            "the work needed more than a process's memory limit; send less at once, or have "
            "GENBOUND_MAX_MEMORY_BYTES raised"
        )
    if isinstance(error, OSError):
        log("store failed", "error", reason=str(error), **facts)
        return Unavailable(f"the store failed ({error.strerror or 'no answer'}); try again later")
    log("internal error", "error", error=error, **facts)
    return GenboundError(f"a fault in genbound ({type(error).__name__}); the log has the details")
