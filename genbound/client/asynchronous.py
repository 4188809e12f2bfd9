"""The client for code that runs under asyncio."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import httpx

from genbound.client.calls import Calls
from genbound.client.exchange import Send, Step, StepRunner, Steps, as_public_method

P = ParamSpec("P")
T = TypeVar("T")


def _awaitable(
    call: Callable[Concatenate[Any, P], Steps[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    async def method(client: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        for step in (runner := StepRunner(call(client, *args, **kwargs))):
            runner.outcome = await client._do(step)
        return runner.answer

    return as_public_method(method, call, "AsyncClient")


class AsyncClient(Calls):
    """`Client`, with every call awaited."""

    def _open(self) -> None:
        self._http = httpx.AsyncClient(**self._connection())

    async def _do(self, step: Step) -> Any:
        if isinstance(step, Send):
            try:
                return await self._http.request(step.method, step.url, **step.options)
            except httpx.TransportError as trouble:
                return trouble
        return await (asyncio.to_thread(step) if callable(step) else asyncio.sleep(step))

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    health = _awaitable(Calls._health)
    catalogue = _awaitable(Calls._catalogue)
    bound = _awaitable(Calls._bound)
    batch = _awaitable(Calls._batch)
    sweep = _awaitable(Calls._sweep)
    solve = _awaitable(Calls._solve)
    run = _awaitable(Calls._run)
    submit = _awaitable(Calls._submit)
    job = _awaitable(Calls._job)
    poll = _awaitable(Calls._poll)
    wait = _awaitable(Calls._wait)
    result = _awaitable(Calls._result)
    jobs = _awaitable(Calls._jobs)
    cancel = _awaitable(Calls._cancel)
    delete = _awaitable(Calls._delete)
    pin = _awaitable(Calls._pin)
    plot = _awaitable(Calls._plot)
    report = _awaitable(Calls._report)
    upload = _awaitable(Calls._upload)
    dataset = _awaitable(Calls._dataset)
    datasets = _awaitable(Calls._datasets)
    delete_dataset = _awaitable(Calls._delete_dataset)
    preview = _awaitable(Calls._preview)
    download = _awaitable(Calls._download)
    export = _awaitable(Calls._export)
    export_table = _awaitable(Calls._export_table)
    ids = _awaitable(Calls._ids)
