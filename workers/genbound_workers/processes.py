"""Child processes that run functions, report progress and can be killed at any moment."""

import asyncio
import math
import os
import pickle
import resource
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.process import BaseProcess
from typing import Any, BinaryIO, ParamSpec, TypeVar

import psutil

from genbound.errors import Crashed, GenboundError
from genbound_workers.logs import ORIGIN, as_problem, start_logging
from genbound_workers.settings import WorkerSettings
from genbound_workers.template import CONTEXT, live_and_die_with_parent

P = ParamSpec("P")
T = TypeVar("T")
_LENGTH_BYTES = 8
_REPORT_SECONDS = 0.1


class Child:
    """A process with a limit on its memory, in which this one calls functions.

    Pickles pass only over the private socket between the two.
    """

    def __init__(self, settings: WorkerSettings) -> None:
        self.share = 0.0
        # The processor time of the last call that was answered, and of all of them.
        self.last_seconds = self._total_seconds = 0.0
        self._settings = settings
        self._process: BaseProcess | None = None

    @property
    def alive(self) -> bool:
        return self._process is not None and not self._reader.at_eof()

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    async def ensure_started(self) -> None:
        if self.alive:
            return
        self.kill()
        ours, theirs = socket.socketpair()
        with theirs:
            process = CONTEXT.Process(target=_serve, args=(theirs, self._settings))
            try:
                await asyncio.to_thread(process.start)
            except (EOFError, OSError):
                ours.close()
                raise Crashed("no process could be started") from None
        self._reader, self._writer = await asyncio.open_connection(sock=ours)
        self._process, self._total_seconds = process, 0.0

    def core_seconds(self) -> float:
        """The processor time of the call that is under way."""
        if self.pid:
            with suppress(psutil.Error):
                return float(sum(psutil.Process(self.pid).cpu_times()[:2]) - self._total_seconds)
        return 0.0

    def kill(self) -> None:
        if self._process is not None:
            self._writer.close()
            self._process.kill()
            self._process = None

    async def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Raises what the function raised, as a GenboundError. Cancelling kills the process."""
        await self.ensure_started()
        self.share, self.last_seconds = 0.0, math.inf
        try:
            self._writer.writelines(_frame((function, args, kwargs, ORIGIN.get())))
            while isinstance(message := await self._receive(), float):
                self.share = message
        except (asyncio.IncompleteReadError, ConnectionError):
            raise Crashed(await self._cause_of_death()) from None
        except asyncio.CancelledError:
            self.kill()
            raise
        answer: T
        answer, error, total = message
        self.last_seconds, self._total_seconds = total - self._total_seconds, total
        if error:
            raise error
        return answer

    async def _receive(self) -> Any:
        length = int.from_bytes(await self._reader.readexactly(_LENGTH_BYTES))
        return pickle.loads(await self._reader.readexactly(length))

    async def _cause_of_death(self) -> str:
        process = self._process
        assert process is not None
        for _ in range(100):
            if process.exitcode is None:
                await asyncio.sleep(0.01)
        code = process.exitcode or 0
        self.kill()
        if code < 0:
            return f"the process was killed by {signal.Signals(-code).name}"
        return f"the process exited with status {code}"


def _frame(message: Any) -> tuple[bytes, bytes]:
    content = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return len(content).to_bytes(_LENGTH_BYTES), content


class _Parent:
    """A child's link to its parent."""

    link: BinaryIO
    last_report = 0.0

    @classmethod
    def send(cls, message: Any) -> None:
        cls.link.writelines(_frame(message))
        cls.link.flush()


def report(share: float) -> None:
    """In a child: tell the parent how far the call has got."""
    if time.monotonic() - _Parent.last_report > _REPORT_SECONDS:
        _Parent.last_report = time.monotonic()
        _Parent.send(min(max(float(share), 0.0), 1.0))


def _serve(link: socket.socket, settings: WorkerSettings) -> None:
    live_and_die_with_parent()
    start_logging()
    os.nice(settings.niceness)
    _limit_memory(settings.max_memory_bytes)
    with (
        suppress(ConnectionError),
        link.makefile("rb") as calls,
        link.makefile("wb") as _Parent.link,
    ):
        while length := int.from_bytes(calls.read(_LENGTH_BYTES)):
            _Parent.send(_answer(calls.read(length)))


def _answer(call: bytes) -> tuple[Any, GenboundError | None, float]:
    try:
        function, args, kwargs, origin = pickle.loads(call)
        ORIGIN.set(origin)
        return function(*args, **kwargs), None, time.process_time()
    except Exception as error:
        # Without its traceback, the error no longer holds the call's arrays.
        return None, as_problem(error).with_traceback(None), time.process_time()


def _limit_memory(limit: int) -> None:
    """Linux counts all private memory here, but not arrays that are mapped from the store."""
    if sys.platform == "linux":
        inherited, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if inherited == resource.RLIM_INFINITY or limit < inherited:
            resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))
