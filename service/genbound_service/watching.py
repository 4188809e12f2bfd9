"""What a gateway records of each request: an id, a line of the access log, and a span."""

import asyncio
import random
import re
import time
from typing import Any

from opentelemetry.trace import Span, SpanKind, StatusCode
from starlette.types import Scope

from genbound_workers import logs
from genbound_workers.logs import ORIGIN, Origin
from genbound_workers.tracing import Tracing, headers_of, start_span

# Wide enough for the ids of the common proxies. Another one is replaced, since it is logged.
_REQUEST_ID = re.compile(rb"[\w.:;=+/@|-]{1,128}")
_TRACE_HEADERS = b"traceparent", b"tracestate"
_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
# So many lines fit the 4 kB that a pipe keeps whole beside another process's writes.
_LINES_IN_A_WRITE = 8
_FLUSH_SECONDS = 0.05


class AccessLog:
    """Writes a few lines at a time, since a write for each would slow the quickest requests."""

    def __init__(self) -> None:
        self._lines: list[bytes] = []
        self._timer: asyncio.TimerHandle | None = None

    def add(self, line: bytes) -> None:
        self._lines.append(line)
        if len(self._lines) >= _LINES_IN_A_WRITE:
            self.flush()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_FLUSH_SECONDS, self._flush_late)

    def _flush_late(self) -> None:
        self._timer = None
        self.flush()

    def flush(self) -> None:
        logs.write(b"".join(self._lines))
        self._lines.clear()


class Visit:
    """One request, from its arrival to the end of its answer. Making one sets the `ORIGIN`.

    The route's template is recorded rather than the URL, which holds whatever the caller typed.
    Routes add the `owner`, and the `job` that they find, to the request's scope.
    """

    def __init__(self, scope: Scope, headers: dict[bytes, bytes]) -> None:
        self.started = time.perf_counter()
        # None until the answer begins.
        self.status: int | None = None
        given = headers.get(b"x-request-id")
        is_usable = given and _REQUEST_ID.fullmatch(given)
        self.id = given if given and is_usable else random.randbytes(16).hex().encode()
        self._scope = scope
        self._span: Span | None = None
        if Tracing.is_exporting or b"traceparent" in headers:
            parent = {n.decode(): headers.get(n, b"").decode("latin-1") for n in _TRACE_HEADERS}
            self._span = start_span("request", SpanKind.SERVER, parent)
        ORIGIN.set(Origin(self.id.decode(), headers_of(self._span) if self._span else None))

    def end(self, access_log: AccessLog | None) -> None:
        scope = self._scope
        facts: dict[str, Any] = {
            "method": scope["method"] if scope["method"] in _METHODS else "_OTHER",
            "route": scope["route"].path if "route" in scope else None,
            "status": self.status,
            "seconds": round(time.perf_counter() - self.started, 6),
            "client": scope["client"] and scope["client"][0],
            "owner": scope.get("owner"),
            "job": scope.get("job"),
        }
        if access_log:
            access_log.add(logs.line("request", "info", facts))
        if self._span:
            _end_span(self._span, facts, self.id.decode())


def _end_span(span: Span, facts: dict[str, Any], request_id: str) -> None:
    attributes = {
        "http.request.method": facts["method"],
        "http.route": facts["route"],
        "http.response.status_code": facts["status"],
        "genbound.owner": facts["owner"],
        "genbound.job": facts["job"],
        "genbound.request_id": request_id,
    }
    span.update_name(f"{facts['method']} {facts['route'] or ''}".strip())
    span.set_attributes({name: value for name, value in attributes.items() if value})
    if (facts["status"] or 500) >= 500:
        span.set_status(StatusCode.ERROR)
    span.end()
