"""The FastAPI application: its routers, its OpenAPI document, and how it words a failure."""

import time
from collections.abc import Iterable
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import URLPath
from starlette.exceptions import HTTPException
from starlette.routing import BaseRoute, Match, NoMatchFound
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from genbound.errors import Problem
from genbound.operations.catalogue import TOPICS
from genbound_service.gateway import Gateway
from genbound_service.routes import (
    batches,
    bounds,
    datasets,
    experiments,
    health,
    jobs,
    pages,
    reports,
)
from genbound_service.routing import PROBLEM_HEADERS, PROBLEM_MEDIA_TYPE, json_response
from genbound_service.specification import openapi_document
from genbound_service.watching import Visit
from genbound_workers.logs import as_problem, identified


def create_app() -> FastAPI:
    """The application. To serve it, set its `state.gateway`."""
    app = FastAPI(
        title="genbound",
        version=health.VERSION,
        description="Generalization bounds, memorization audits and stable sparse coding. Bounds "
        "answer at once; experiments are jobs. Errors are RFC 9457 problem documents.",
        # Relative to the document, so that it holds behind a proxy at any prefix.
        servers=[{"url": "."}],
        openapi_url=None,
        openapi_tags=[{"name": name, "description": title} for name, title in TOPICS.items()],
        redirect_slashes=False,
        exception_handlers={HTTPException: _refuse},
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.add_middleware(_Middleware)
    # `include_router` would build each route a second time, and match it more slowly.
    modules = reports, bounds, batches, jobs, experiments, datasets, health, pages
    routes = sorted((r for m in modules for r in m.router.routes), key=_is_rare)
    app.router.routes += [_FixedPaths(routes), *routes]

    @app.get("/openapi.json", include_in_schema=False)
    def get_specification() -> Response:
        return json_response(openapi_document(app))

    return app


def _is_rare(route: BaseRoute) -> bool:
    """Routes are tried in turn, so sweeps and the like go last, with those for unknown names."""
    assert isinstance(route, APIRoute)
    return route.path.count("/") > 3 or not route.include_in_schema


class _FixedPaths(BaseRoute):
    """Finds a route without parameters at once. Trying each in turn takes a fifth of a request."""

    def __init__(self, routes: Iterable[BaseRoute]) -> None:
        self._routes = {
            (method, route.path): route
            for route in routes
            if isinstance(route, APIRoute) and not route.param_convertors
            for method in route.methods or ()
        }

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        if route := self._routes.get((scope["method"], scope["path"])):
            return Match.FULL, {"route": route, "endpoint": route.endpoint, "path_params": {}}
        return Match.NONE, {}

    def url_path_for(self, name: str, /, **parameters: Any) -> URLPath:
        raise NoMatchFound(name, parameters)

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        await scope["route"].handle(scope, receive, send)


class _Middleware:
    """Refuses other sites' pages, records each request and words each failure."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        gateway: Gateway = scope["app"].state.gateway
        headers = dict(scope["headers"])
        visit = Visit(scope, headers)

        async def send_recorded(message: Message) -> None:
            if visit.status is None:
                visit.status, seconds = message["status"], time.perf_counter() - visit.started
                gateway.metrics.answered(_route_name(scope), message["status"], seconds)
                message["headers"] = [*message["headers"], (b"x-request-id", visit.id)]
            await send(message)

        try:
            gateway.access.check_site(headers)
            await self._app(scope, receive, send_recorded)
        except Exception as error:
            problem = _problem(error, scope)
            # Otherwise the server closes the connection, so that half an answer is no answer.
            if visit.status is None:
                await _respond(problem)(scope, receive, send_recorded)
        finally:
            visit.end(gateway.access_log)


def _route_name(scope: Scope) -> str:
    return getattr(scope.get("route"), "name", "none")


def _problem(error: Exception, scope: Scope) -> Problem:
    return as_problem(error, route=_route_name(scope)).problem


def _respond(problem: Problem) -> Response:
    headers = PROBLEM_HEADERS.get(problem.status)
    content = identified(problem).model_dump_json()
    return Response(content, problem.status, headers, PROBLEM_MEDIA_TYPE)


async def _refuse(request: Request, error: HTTPException) -> Response:
    """FastAPI's own refusals. It also wraps in one whatever goes wrong as it reads a body."""
    if isinstance(error.__cause__, Exception):
        return _respond(_problem(error.__cause__, request.scope))
    title = HTTPStatus(error.status_code).phrase.capitalize()
    problem = Problem(
        type="urn:genbound:" + title.lower().replace(" ", "-"),
        title=title,
        status=error.status_code,
        detail="no route has this method and path; /docs lists them",
    )
    response = _respond(problem)
    if error.status_code == HTTPStatus.METHOD_NOT_ALLOWED:
        routes = (each for each in request.app.routes if isinstance(each, APIRoute))
        here = (each for each in routes if each.path_regex.match(request.scope["path"]))
        response.headers["allow"] = ", ".join(sorted({m for r in here for m in r.methods or ()}))
    return response
