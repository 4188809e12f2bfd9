"""The client for ordinary code."""

import time
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import httpx

from genbound.client.calls import Calls
from genbound.client.exchange import Send, Step, StepRunner, Steps, as_public_method

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    call: Callable[Concatenate[Any, P], Steps[T]],
) -> Callable[Concatenate["Client", P], T]:
    def method(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        for step in (runner := StepRunner(call(client, *args, **kwargs))):
            runner.outcome = client._do(step)
        return runner.answer

    return as_public_method(method, call, "Client")


class Client(Calls):
    """Takes and returns numpy arrays, and retries through a restart of the service."""

    def _open(self) -> None:
        self._http = httpx.Client(**self._connection())

    def _do(self, step: Step) -> Any:
        if isinstance(step, Send):
            try:
                return self._http.request(step.method, step.url, **step.options)
            except httpx.TransportError as trouble:
                return trouble
        return step() if callable(step) else time.sleep(step)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    health = _blocking(Calls._health)
    catalogue = _blocking(Calls._catalogue)
    bound = _blocking(Calls._bound)
    batch = _blocking(Calls._batch)
    sweep = _blocking(Calls._sweep)
    solve = _blocking(Calls._solve)
    run = _blocking(Calls._run)
    submit = _blocking(Calls._submit)
    job = _blocking(Calls._job)
    poll = _blocking(Calls._poll)
    wait = _blocking(Calls._wait)
    result = _blocking(Calls._result)
    jobs = _blocking(Calls._jobs)
    cancel = _blocking(Calls._cancel)
    delete = _blocking(Calls._delete)
    pin = _blocking(Calls._pin)
    plot = _blocking(Calls._plot)
    report = _blocking(Calls._report)
    upload = _blocking(Calls._upload)
    dataset = _blocking(Calls._dataset)
    datasets = _blocking(Calls._datasets)
    delete_dataset = _blocking(Calls._delete_dataset)
    preview = _blocking(Calls._preview)
    download = _blocking(Calls._download)
    export = _blocking(Calls._export)
    export_table = _blocking(Calls._export_table)
    ids = _blocking(Calls._ids)
