from functools import cache

import httpx
import pytest
from starlette.routing import compile_path

from genbound_service.app import create_app
from tests.cluster import Cluster
from tests.service.callers import KEYS

# What HTTP itself adds to an answer.
_TRANSPORT = {"content-length", "content-type", "transfer-encoding", "connection", "date", "server"}


@pytest.fixture(scope="session")
def keyed(tmp_path_factory):
    """A service of two owners, with one slot and a small limit on JSON."""
    with Cluster(tmp_path_factory.mktemp("keyed")) as cluster:
        yield cluster.serve(KEYS, redis=cluster.redis().url, max_json_bytes=10**5).ready()


@cache
def declared_routes():
    return [
        (method.upper(), compile_path(path)[0], route["responses"])
        for path, methods in create_app().openapi()["paths"].items()
        for method, route in methods.items()
    ]


def check_declared(response):
    request = response.request
    for method, pattern, responses in declared_routes():
        if method == request.method and pattern.match(request.url.path):
            declared = responses[str(response.status_code)]
            media_type = response.headers.get("content-type", "").partition(";")[0]
            assert media_type in declared.get("content", [""])
            own_headers = (
                set(response.headers) - _TRANSPORT - {"x-content-type-options", "x-request-id"}
            )
            assert own_headers == {name.lower() for name in declared.get("headers", ())}


@pytest.fixture(autouse=True)
def _answers_are_declared(monkeypatch):
    """The OpenAPI document must declare the status, type and headers of every answer here."""
    send = httpx.Client.send

    def checked_send(*arguments, **options):
        response = send(*arguments, **options)
        check_declared(response)
        return response

    monkeypatch.setattr(httpx.Client, "send", checked_send)
