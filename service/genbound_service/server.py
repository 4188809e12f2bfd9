"""Runs a gateway and its workers until SIGTERM or Ctrl-C."""

import asyncio
import gc
import socket
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import uvicorn
from filelock import FileLock, Timeout

from genbound.errors import Conflict
from genbound_service.access import Access
from genbound_service.app import create_app
from genbound_service.gateway import REQUEST_THREADS, Gateway
from genbound_workers.logs import log
from genbound_workers.queue import open_queue
from genbound_workers.settings import Settings
from genbound_workers.store import Store, removal
from genbound_workers.tracing import exporting_spans
from genbound_workers.worker import stop_on_signals, sweep_store, work


class _Server(uvicorn.Server):
    """A server that leaves signals to us, so that the workers drain too."""

    capture_signals = nullcontext  # type: ignore[assignment]


@contextmanager
def _alone(store: Store) -> Iterator[None]:
    """Two embedded services would each run every job."""
    lock = FileLock(store.root / "embedded.lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise Conflict(
            f"another genbound serves {store.root}; stop it, give another --data-dir, or let "
            "both use --redis"
        ) from None
    try:
        removal.sweep_scratch(store, 0)
        yield
    finally:
        lock.release()


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise Conflict(f"cannot listen on {host}:{port} ({error}); give another --port") from None


async def serve(settings: Settings, keys: str) -> None:
    """Answer requests and run jobs. `keys` lists the API keys as name:secret pairs."""
    access, store = Access(keys, settings.host), Store(settings)
    with (
        nullcontext() if settings.redis else _alone(store),
        _listen(settings.host, settings.port) as listener,
        exporting_spans(),
    ):
        async with open_queue(settings.redis, store.id) as queue:
            gateway = Gateway(settings, access, store, queue)
            stop_on_signals(gateway.stopping)
            host = f"[{settings.host}]" if ":" in settings.host else settings.host
            url = f"http://{host}:{listener.getsockname()[1]}"
            log("listening", url=url, store=store.id, slots=settings.workers)
            try:
                await _run(gateway, listener)
            finally:
                gateway.readers.kill()
                gateway.calculators.kill()
                if gateway.access_log:
                    gateway.access_log.flush()
    log("stopped")


async def _run(gateway: Gateway, listener: socket.socket) -> None:
    settings = gateway.settings
    app = create_app()
    app.state.gateway = gateway
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        headers=[("x-content-type-options", "nosniff")],
        timeout_keep_alive=75,
        timeout_graceful_shutdown=int(settings.drain_seconds) + 1,
    )
    server = _Server(config)
    # Beyond the requests' threads, some are always left for slots, counts and recovery.
    threads = ThreadPoolExecutor(REQUEST_THREADS + settings.workers + 16)
    asyncio.get_running_loop().set_default_executor(threads)
    # A thread that parses or hashes must give way to the event loop sooner than after 5 ms.
    sys.setswitchinterval(0.0005)
    # A full collection would walk every imported object, and stall all requests meanwhile.
    gc.freeze()

    store, queue = gateway.store, gateway.queue
    async with asyncio.TaskGroup() as group:
        sweeping = group.create_task(sweep_store(store, queue, settings.sweep_seconds))
        group.create_task(server.serve([listener]))
        group.create_task(work(store, queue, gateway.stopping))
        await gateway.stopping.wait()
        server.should_exit = True
        sweeping.cancel()
