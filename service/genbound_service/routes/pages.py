"""The web page and the interactive API docs. All that they load is served from here."""

from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse

from genbound.errors import NotFound
from genbound.files import ReadOptions

router = APIRouter(include_in_schema=False)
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


@router.get("/static/read-options.json")
def get_read_options() -> dict[str, Any]:
    """The schema from which the page makes its inputs for reading a file."""
    return ReadOptions.model_json_schema()


@router.get("/static/{name}")
async def get_asset(name: str) -> Response:
    """One of the page's files."""
    if name not in _assets():
        raise NotFound("there is no such file")
    return FileResponse(_assets()[name], headers=_HEADERS)


@router.get("/")
async def get_page() -> Response:
    """The web page."""
    return await get_asset("index.html")


@router.get("/docs")
async def get_docs() -> Response:
    """The page that shows the OpenAPI document."""
    return await get_asset("docs.html")
