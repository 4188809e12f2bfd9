"""What the API's routers share: who is calling, bodies within the limits, and declared errors."""

import asyncio
import shutil
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from functools import partial
from tempfile import mkdtemp
from typing import Any, TypeAlias, TypeVar
from urllib.parse import quote

from fastapi import APIRouter, Body, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import GetPydanticSchema, TypeAdapter, model_validator
from pydantic_core.core_schema import any_schema, definitions_schema
from starlette.datastructures import FormData, QueryParams
from starlette.routing import Match
from starlette.types import Message, Scope

from genbound.errors import (
    Forbidden,
    GenboundError,
    InvalidInput,
    Malformed,
    TooLarge,
    TooMany,
    Unauthorized,
    Unavailable,
)
from genbound.fields import Model
from genbound.operations.operation import Operation
from genbound_service import forms
from genbound_service.answers import CHUNK_BYTES, STALL_SECONDS, PacedResponse, in_one_piece
from genbound_service.bodies import INLINE_BYTES, JsonBody
from genbound_service.gateway import Gateway

T = TypeVar("T")
Responses: TypeAlias = dict[int | str, dict[str, Any]]

JSON = "application/json"
PROBLEM_MEDIA_TYPE = "application/problem+json"
PROBLEM_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}
_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-", "x-real-ip")
_NO_QUERY = QueryParams()
# What any route that needs a key can answer.
_REFUSALS = Unauthorized, Forbidden, InvalidInput, TooMany, GenboundError, Unavailable


class QueryModel(Model, defer_build=False):
    """The parameters of a query. FastAPI warns of a model that is built later."""

    @model_validator(mode="before")
    @classmethod
    def _omit_blank_values(cls, values: dict[str, Any]) -> dict[str, Any]:
        """HTTP clients send a parameter that is None as the empty string."""
        return {name: value for name, value in values.items() if value != ""}


class Call(Request):
    """A request by a known owner. FastAPI reads its body through `body` or `form`."""

    def __init__(self, request: Request) -> None:
        super().__init__(request.scope, request.receive)
        self.gateway: Gateway = request.app.state.gateway
        self.owner = self.scope["owner"] = self.gateway.access.owner(self.headers)
        self._folder: str | None = None
        self._content = bytearray()
        self._held_bytes = self._upload_bytes = 0
        self._declared_size = int(self.headers.get("content-length", 0))

    @property
    def query_params(self) -> QueryParams:
        """FastAPI asks on every route, and parsing even nothing takes 3% of a bound's time."""
        return super().query_params if self.scope["query_string"] else _NO_QUERY

    async def _receive_body(self) -> Message:
        message = await self.receive()
        if message["type"] == "http.disconnect":
            raise Malformed("the connection closed before the body ended")
        return message

    async def chunks(self, limit: int, advice: str) -> AsyncIterator[bytes]:
        size, declared, more = 0, self._declared_size, True
        while more and max(size, declared) <= limit:
            try:
                async with asyncio.timeout(STALL_SECONDS):
                    message = await self._receive_body()
            except TimeoutError:
                raise Malformed(f"the body stalled for {STALL_SECONDS} s; send it again") from None
            chunk, more = message.get("body", b""), message.get("more_body", False)
            size += len(chunk)
            if size <= limit:
                yield chunk
        if max(size, declared) > limit:
            raise TooLarge(f"the body is larger than the limit of {limit:,} bytes; {advice}")

    async def body(self) -> Any:
        """A large one counts against the gateway's memory until `release_body` empties it."""
        limit = self.gateway.settings.max_json_bytes
        if 0 < self._declared_size <= min(limit, INLINE_BYTES):
            # If it stalls it holds no more than any idle connection, so it needs no timer.
            while len(self._content) < self._declared_size:
                self._content += (await self._receive_body())["body"]
            return await self.json()
        async for chunk in self.chunks(limit, "upload large arrays as files to /v1/datasets"):
            self._content += chunk
            if len(self._content) > INLINE_BYTES:
                self._hold(len(self._content) - self._held_bytes)
        if not self._content:
            raise Malformed("the body is empty; send a JSON object of fields")
        return await self.json()

    async def json(self) -> Any:
        content: Any = self._content if self._held_bytes else bytes(self._content)
        return JsonBody(content, self.gateway.settings.max_nesting)

    def _hold(self, size: int) -> None:
        if not self.gateway.body_bytes.take(self.owner, size):
            raise Unavailable("too many large bodies are arriving at once; try again")
        self._held_bytes += size

    def release_body(self) -> None:
        if self._held_bytes:
            self.gateway.body_bytes.give_back(self.owner, self._held_bytes)
            self._held_bytes = 0
        self._content.clear()
        if self._folder:
            self.gateway.arriving_bytes[self.owner] -= self._upload_bytes
            # Freeing a large file takes a while, which the caller need not wait for.
            remove = partial(shutil.rmtree, self._folder, ignore_errors=True)
            asyncio.get_running_loop().run_in_executor(None, remove)

    async def form(self, **_: Any) -> FormData:  # type: ignore[override]
        """Its file is in a scratch folder, where another process can read it."""
        gateway, limit = self.gateway, self.gateway.settings.max_upload_bytes
        if self._declared_size <= limit:
            await gateway.storage.check(self.owner, self._declared_size)
        self._folder = mkdtemp(dir=gateway.store.scratch)
        chunks = self._within_storage(self.chunks(limit, "compress it, or split it"))
        return await forms.read(chunks, self.headers.get("content-type", ""), self._folder)

    async def _within_storage(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Scratch files take room too, so all of an owner's arriving uploads must fit at once."""
        storage, arriving = self.gateway.storage, self.gateway.arriving_bytes
        async for chunk in chunks:
            self._upload_bytes += len(chunk)
            arriving[self.owner] += len(chunk)
            if (room := await storage.room(self.owner, self._upload_bytes)) < self._upload_bytes:
                raise storage.refusal()
            if room < arriving[self.owner]:
                raise TooMany("your other uploads may need the room that is left; wait for them")
            yield chunk

    async def _hang_up(self) -> None:
        while (await self.receive())["type"] != "http.disconnect":
            pass

    async def while_connected(self, work: Awaitable[T]) -> T:
        """The work's answer. The work is cancelled if the caller hangs up."""
        working, hang_up = asyncio.ensure_future(work), asyncio.create_task(self._hang_up())
        try:
            await asyncio.wait([working, hang_up], return_when=asyncio.FIRST_COMPLETED)
            if not working.done():
                raise Malformed("the connection closed before the answer was ready")
            return working.result()
        finally:
            working.cancel()
            hang_up.cancel()

    async def calculate(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call a function in another process, where it stalls nobody."""
        calculators = self.gateway.calculators
        return await self.while_connected(calculators.call(self.owner, function, *arguments))

    async def in_thread(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call a function that may wait for the store, where it holds up no other owner."""
        return await self.gateway.in_thread(self.owner, function, *arguments)

    def paced(self, pieces: AsyncGenerator[bytes, None], head: Response) -> Response:
        """An answer that is made as the caller reads it, with the status and headers of `head`."""
        return PacedResponse(pieces, head, self.owner, self.gateway.unread_bytes)

    def location(self, path: str) -> str:
        """The `Location` of a path: relative, since a proxy may add a prefix without telling.

        Programs append it to the host's address, so a caller that is plainly direct gets the path.
        A proxy does not pass `Connection` on, and those that send their own also name themselves.
        """
        keeps_alive = self.headers.get("connection", "").lower() == "keep-alive"
        if keeps_alive and not any(name.startswith(_PROXY_HEADERS) for name in self.headers):
            return path
        return "../" * (self.url.path.count("/") - 1) + path.removeprefix("/")


class KeyedRoute(APIRoute):
    """Checks the key and the rate here, because FastAPI reads a body before any dependency."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.operation_id = self.operation_id or self.name
        self.responses |= problems(*_REFUSALS, *((Malformed, TooLarge) if self.body_field else ()))

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        # FastAPI takes this short cut only for routes of its own class.
        return super().matches(scope) if self.path_regex.match(scope["path"]) else (Match.NONE, {})

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_call(request: Request) -> Response:
            call = Call(request)
            call.gateway.rate.spend(call.owner)
            if call.query_params:
                forms.each_once(call.query_params.multi_items())
            try:
                response = await handle(call)
                if len(getattr(response, "body", b"")) > CHUNK_BYTES:
                    return call.paced(in_one_piece(bytes(response.body)), response)
                return response
            except RequestValidationError as error:
                raise self._restate(error) from None
            finally:
                call.release_body()

        return handle_call

    def _restate(self, error: RequestValidationError) -> InvalidInput:
        parameters = self.dependant.query_params + self.dependant.body_params
        models = [each.field_info.annotation for each in parameters]
        known = [name for model in models for name in getattr(model, "model_fields", ())]
        faults = [{**fault, "loc": fault["loc"][1:]} for fault in error.errors()]
        return InvalidInput.from_validation(faults, known)


def keyed_router(*tags: str) -> APIRouter:
    """A router whose routes need a key, and are given a `Call`."""
    return APIRouter(route_class=KeyedRoute, tags=list(tags))


def problems(*errors: type[GenboundError]) -> Responses:
    """Declares the errors that a route can answer with."""
    content = {PROBLEM_MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {
        error.status: {"description": error.title, "content": content}
        | with_headers(*PROBLEM_HEADERS.get(error.status, ()))
        for error in errors
    }


def with_headers(*names: str) -> dict[str, Any]:
    """Declares the headers of an answer."""
    return {"headers": {name: {"schema": {"type": "string"}} for name in names}} if names else {}


def file_response(*media_types: str) -> Responses:
    """Declares an answer that is a file, which `download_headers` names."""
    content: dict[str, Any] = {}
    for media_type in (each.partition(";")[0] for each in media_types if each != JSON):
        binary = {} if media_type.startswith("text/") else {"format": "binary"}
        content[media_type] = {"schema": {"type": "string", **binary}}
    return {200: {"content": content} | with_headers("Content-Disposition")}


def download_headers(*words: str, format: str, inline: bool = False) -> dict[str, str]:
    """Names a file after `words`, which may be any text."""
    kept = (letter if letter.isalnum() or letter in "_.-" else "_" for letter in "-".join(words))
    name = f"{''.join(kept).lstrip('.-')[:100]}.{format}"
    fallback = name.encode("ascii", "replace").decode().replace("?", "_")
    value = f'{"inline" if inline else "attachment"}; filename="{fallback}"'
    if fallback != name:
        value += f"; filename*=UTF-8''{quote(name)}"
    return {"content-disposition": value}


def json_of(model: Any, example: Mapping[str, Any]) -> list[Any]:
    """Annotations that declare a `JsonBody` to hold a `model`, which its handler must check."""
    examples: Any = {"example": {"value": dict(example)}}
    unchecked = GetPydanticSchema(
        lambda *_: any_schema(),
        # Built only for the OpenAPI document, which keeps the gateway's start quick.
        lambda _, describe: describe(definitions_schema(TypeAdapter(model).core_schema, [])),
    )
    return [unchecked, Body(openapi_examples=examples)]


def described(verb: str, operation: Operation[Any], purpose: str) -> dict[str, Any]:
    """The id and the words of an operation's route."""
    assumptions = "".join(f"\n- {each}" for each in operation.assumptions)
    return {
        "operation_id": f"{verb}_{operation.name.replace('-', '_')}",
        "tags": [operation.topic],
        "summary": operation.title if verb in ("bound", "run") else f"{operation.title}: {verb}",
        "description": f"{purpose}\n\n{operation.statement}\n{assumptions}\n\n"
        f"Source: {operation.source}",
    }


def json_response(content: bytes) -> Response:
    """An answer whose JSON is already bytes."""
    return Response(content, media_type=JSON)
