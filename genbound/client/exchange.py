"""One request and its retries, written as steps that a blocking or an async driver carries out."""

import inspect
import json
import os
import random
import ssl
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Generic, TypeAlias, TypeVar, get_args

import httpx
from pydantic import BaseModel, ValidationError

from genbound.errors import (
    Forbidden,
    GenboundError,
    InvalidInput,
    NotFound,
    Problem,
    TooLarge,
    TooMany,
    Unauthorized,
    Unavailable,
    from_problem,
)

T = TypeVar("T")
MethodT = TypeVar("MethodT", bound=Callable[..., Any])
AnswerT = TypeVar("AnswerT", bound=BaseModel)
DEFAULT_URL = "http://127.0.0.1:8000"
_PASSING_TROUBLE = {429, 502, 503, 504}
_WRONG_ADDRESS = "check the address, and that the service behind it is running"
_PROXY_REFUSALS: dict[int, tuple[type[GenboundError], str]] = {
    401: (Unauthorized, "a proxy in front of it wants credentials"),
    403: (Forbidden, "a proxy in front of it forbids the request"),
    413: (TooLarge, "a proxy limits the size of a request, so raise its limit or send less"),
    429: (TooMany, "a proxy in front of it limits the rate of requests"),
}


@dataclass(frozen=True)
class Send:
    """Arguments of httpx's `request`. Its outcome is the response, or the transport's error."""

    method: str
    url: str
    options: dict[str, Any] = field(default_factory=dict)


# A request to send, seconds to sleep, or slow work that an event loop must not do itself.
Step: TypeAlias = Send | float | Callable[[], Any]
Steps: TypeAlias = Generator[Step, Any, T]


class StepRunner(Generic[T]):
    """Hands out a call's steps. The driver sets each one's `outcome`."""

    answer: T

    def __init__(self, steps: Steps[T]) -> None:
        self._steps = steps
        self.outcome: Any = None

    def __iter__(self) -> Iterator[Step]:
        with closing(self._steps) as steps:
            try:
                while True:
                    yield steps.send(self.outcome)
            except StopIteration as end:
                self.answer = end.value


def as_public_method(method: MethodT, call: Callable[..., Steps[Any]], owner: str) -> MethodT:
    """Give a client's method the name, docstring and parameters of the steps that it runs."""
    signature = inspect.signature(call)
    answer = get_args(signature.return_annotation)[-1]
    method.__name__ = call.__name__.removeprefix("_")
    method.__qualname__ = f"{owner}.{method.__name__}"
    method.__doc__ = call.__doc__
    method.__annotations__ = call.__annotations__ | {"return": answer}
    method.__dict__["__signature__"] = signature.replace(return_annotation=answer)
    return method


class Exchange:
    """The connection to a service: its address, its key, and how long to retry."""

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        patience: float = 60,
        progress: bool | None = None,
    ) -> None:
        """`url` and `api_key` default to GENBOUND_URL and GENBOUND_API_KEY. `patience` is for how
        many seconds to retry. A `progress` bar shows by default in a terminal or a notebook."""
        url = (url or os.environ.get("GENBOUND_URL") or DEFAULT_URL).strip()
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        self.patience, self.progress = patience, progress
        self._key = (api_key or os.environ.get("GENBOUND_API_KEY", "")).strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InvalidInput(
                "api_key", "has a character that no key has; copy it again", code="wrong_type"
            )
        self._open()

    def _open(self) -> None:
        raise NotImplementedError

    def _connection(self) -> dict[str, Any]:
        try:
            address = httpx.URL(self.url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise InvalidInput("url", f"give an address such as {DEFAULT_URL}", code="wrong_type")
        # Loading the trusted certificates takes as long as dozens of requests.
        secure = address.scheme == "https"
        trust = httpx.create_ssl_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return {
            "base_url": address,
            "headers": {"authorization": f"Bearer {self._key}"} if self._key else {},
            # Reading a large upload takes the service a while.
            "timeout": httpx.Timeout(600, connect=5, pool=None),
            "verify": trust,
            # A proxy cannot reach this machine's loopback, and must not see its data.
            "trust_env": address.host not in ("localhost", "127.0.0.1", "::1"),
        }

    def _send(
        self, method: str, path: str, *, removes: bool = False, **options: Any
    ) -> Steps[httpx.Response]:
        """Every request is safe to repeat: ids are hashes of content.

        A request that `removes` something may find it gone, if an earlier answer was lost.
        """
        pause, give_up, may_have_acted = 0.05, None, False
        while True:
            error: GenboundError
            response: httpx.Response | httpx.TransportError = yield Send(method, path, options)
            if isinstance(response, httpx.TransportError):
                error = Unavailable(
                    f"no answer from {self.url} ({str(response) or type(response).__name__}); "
                    "start the service with `genbound serve`, or correct the address"
                )
                may_have_acted |= not isinstance(response, httpx.ConnectError)
                asked = 0.0
            elif response.is_success:
                return response
            else:
                error = self._error(response)
                if removes and may_have_acted and isinstance(error, NotFound):
                    return response
                if response.status_code not in _PASSING_TROUBLE:
                    raise error
                may_have_acted |= response.is_server_error
                asked = _retry_after(response)
            give_up = give_up or time.monotonic() + self.patience
            if time.monotonic() + asked >= give_up:
                raise error
            yield asked + pause * random.uniform(0.5, 1)
            pause = min(2 * pause, 1)

    def _get(self, answer: type[AnswerT], path: str, **query: Any) -> Steps[AnswerT]:
        """What is at a path. Fields that a newer service adds are ignored."""
        response = yield from self._send("GET", path, params=query)
        return answer.model_validate_json(response.content, extra="ignore")

    def _post(
        self, answer: type[AnswerT], path: str, fields: Any, **headers: str
    ) -> Steps[AnswerT]:
        """The answer to some fields, read as `_get` reads it."""
        # The standard library writes NaN, so the service can name the field that holds it.
        body = json.dumps(fields, default=_plain).encode()
        headers["content-type"] = "application/json"
        response = yield from self._send("POST", path, content=body, headers=headers)
        return answer.model_validate_json(response.content, extra="ignore")

    def _error(self, response: httpx.Response) -> GenboundError:
        try:
            return from_problem(Problem.model_validate_json(response.content))
        except ValidationError:
            kind, cure = _PROXY_REFUSALS.get(response.status_code, (Unavailable, _WRONG_ADDRESS))
            return kind(f"{self.url} answered {response.status_code}, and not as genbound; {cure}")


def _retry_after(response: httpx.Response) -> float:
    """The seconds that the server asks us to wait. The header holds a count or a date."""
    text = response.headers.get("retry-after", "")
    if text.isdecimal():
        return float(text)
    date = parsedate_tz(text)
    return max(mktime_tz(date) - time.time(), 0.0) if date else 0.0


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, range):
        return list(value)
    raise InvalidInput(
        "body",
        f"a {type(value).__name__} cannot be sent; give numbers or arrays",
        code="wrong_type",
    )
