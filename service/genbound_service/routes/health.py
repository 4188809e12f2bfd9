"""What an operator's tools ask."""

import asyncio
from importlib.metadata import version

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from genbound.errors import Forbidden, GenboundError, Unavailable
from genbound.operations.resources import Health
from genbound_service.gateway import Gateway
from genbound_service.routing import Call, keyed_router, problems

VERSION = version("genbound")
router = APIRouter(responses=problems(Forbidden, GenboundError))
_keyed = keyed_router("health")


@router.get("/healthz", operation_id="check_alive", tags=["health"])
async def check_alive() -> Health:
    """Say that the gateway is alive."""
    return Health(status="alive", version=VERSION)


@router.get("/readyz", operation_id="check_ready", tags=["health"], responses=problems(Unavailable))
async def check_ready(request: Request) -> Health:
    """Say whether a job could run: the store takes writes, the queue is up, a worker is warm."""
    gateway: Gateway = request.app.state.gateway
    if gateway.stopping.is_set():
        raise Unavailable("the gateway is shutting down")
    if (counts := await gateway.queue.counts()) is None:
        raise Unavailable("Redis does not answer; jobs are accepted, and run once it is back")
    if not counts.slots:
        raise Unavailable("no worker is ready; jobs are accepted, and run once one is")
    await asyncio.to_thread(gateway.store.check_writable)
    return Health(status="ready", version=VERSION)


@_keyed.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(call: Call) -> Response:
    """Get this gateway's figures, for Prometheus."""
    text = call.gateway.metrics.render(await call.gateway.queue.counts())
    return Response(text, media_type=CONTENT_TYPE_LATEST)


router.routes += _keyed.routes
