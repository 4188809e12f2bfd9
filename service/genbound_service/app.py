"""The FastAPI application: lets a request in, calls its handler, and words every failure."""

import time
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from genbound.errors import Crashed, Problem, Unavailable
from genbound_service.endpoint import Call, Endpoint, to_json
from genbound_service.gateway import Gateway
from genbound_service.routes import ENDPOINTS
from genbound_workers.faults import as_problem

PROBLEM_MEDIA_TYPE = "application/problem+json"
_PROBLEM_HEADERS = {
    401: {"www-authenticate": "Bearer"},
    429: {"retry-after": "1"},
    503: {"retry-after": "1"},
}


def _problem_response(problem: Problem) -> Response:
    headers = _PROBLEM_HEADERS.get(problem.status)
    return Response(to_json(problem), problem.status, headers, PROBLEM_MEDIA_TYPE)


class _Path:
    """Serves the methods of one path. Handlers validate for themselves: FastAPI's injection
    would cost as much as a bound does, and would read a body before its size is checked."""

    def __init__(self, gateway: Gateway, endpoints: list[Endpoint]) -> None:
        self._gateway = gateway
        self.methods = {each.method: each for each in endpoints}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, gateway, headers = time.perf_counter(), self._gateway, dict(scope["headers"])
        endpoint = self.methods["GET" if scope["method"] == "HEAD" else scope["method"]]
        route, call = endpoint.handler.__name__, Call(gateway, "", scope, receive, headers)
        try:
            gateway.access.check_site(headers)
            if not endpoint.public:
                call.owner = gateway.access.owner(headers)
                gateway.rate.spend(call.owner)
            response = await endpoint.handler(call)
        except Crashed as error:
            detail = f"{error} while it handled this request; send less at once, or try again"
            response = _problem_response(Unavailable(detail).problem)
        except Exception as error:
            response = _problem_response(as_problem(error, route=route).problem)
        finally:
            call.release()
        gateway.metrics.answered(route, response.status_code, time.perf_counter() - started)
        await response(scope, receive, send)


async def _no_such_route(_: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    title = HTTPStatus(error.status_code).phrase.capitalize()
    problem = Problem(
        type="urn:genbound:" + title.lower().replace(" ", "-"),
        title=title,
        status=error.status_code,
        detail="no route has this method and path; /docs lists them",
    )
    response = _problem_response(problem)
    response.headers.update(error.headers or {})
    return response


class _Application(FastAPI):
    def build_middleware_stack(self) -> ASGIApp:
        """`_Path` words its own failures, so the default layers would only cost time."""
        return ExceptionMiddleware(self.router, {HTTPException: _no_such_route})


def create_app(gateway: Gateway) -> FastAPI:
    app = _Application(
        openapi_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    for path in dict.fromkeys(each.path for each in ENDPOINTS):
        served = _Path(gateway, [each for each in ENDPOINTS if each.path == path])
        app.router.routes.append(Route(path, served, methods=list(served.methods)))
    return app
