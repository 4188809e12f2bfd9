"""The web page and the interactive API docs. All that they load is served from here."""

from functools import cache
from importlib.resources import files
from pathlib import Path

from fastapi import Response
from fastapi.responses import FileResponse

from genbound.errors import NotFound
from genbound_service.endpoint import Call, Endpoints, answer

endpoints = Endpoints()
_UNLISTED = {"public": True, "documented": False}
_HEADERS = {
    "cache-control": "no-cache",
    # Swagger UI sets styles inline. No script but our own files can run.
    "content-security-policy": "default-src 'self'; img-src 'self' blob: data:; "
    "style-src 'self' 'unsafe-inline'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
}


@cache
def _assets() -> dict[str, Path]:
    folders = files("fastapi_offline") / "static", files("genbound_service") / "web"
    return {each.name: Path(str(each)) for folder in folders for each in folder.iterdir()}


def _file(name: str) -> Response:
    if name not in _assets():
        raise NotFound("there is no such file")
    return FileResponse(_assets()[name], headers=_HEADERS)


def _specification() -> bytes:
    from genbound_service.specification import render

    return render()


@endpoints.at("GET /", **_UNLISTED)
async def get_page(call: Call) -> Response:
    return _file("index.html")


@endpoints.at("GET /docs", **_UNLISTED)
async def get_docs(call: Call) -> Response:
    return _file("docs.html")


@endpoints.at("GET /static/{name}", **_UNLISTED)
async def get_asset(call: Call) -> Response:
    return _file(call.path("name"))


@endpoints.at("GET /openapi.json", **_UNLISTED)
async def get_specification(call: Call) -> Response:
    return answer(await call.gateway.once(_specification))
