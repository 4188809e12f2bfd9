"""Uploading, describing, downloading and deleting data sets."""

import re
from collections.abc import AsyncGenerator, Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Annotated, Any

import fastapi
from fastapi import Depends, Form, Query, Response, UploadFile
from fastapi.responses import StreamingResponse
from pydantic import Field

from genbound import files
from genbound.data.builtin_data import DIGITS
from genbound.data.descriptions import DatasetInfo, DatasetList, Preview, TableColumns, TableIds
from genbound.data.references import MAX_STACKED, TableReference
from genbound.errors import Conflict, Damaged, NotFound, TooLarge
from genbound.files.table_writer import TABLE_MEDIA_TYPES, TableFormat
from genbound_service import downloads
from genbound_service.answers import CHUNK_BYTES
from genbound_service.calculations import ReceivedFile
from genbound_service.routing import (
    Call,
    QueryModel,
    download_headers,
    file_response,
    json_response,
    keyed_router,
    problems,
    with_headers,
)
from genbound_workers.logs import log
from genbound_workers.store import removal

router = keyed_router("datasets")
_ANY_ID = rf"({DIGITS}|[0-9a-f]{{32}}(-[0-9a-f]{{16}})?)"
_ID_PATTERN = f"^{_ANY_ID}$"
_ID = fastapi.Path(
    description="The data set's id.", examples=[DIGITS], json_schema_extra={"pattern": _ID_PATTERN}
)
_FORM = Form(
    media_type="multipart/form-data",
    openapi_examples={"table": {"value": {"file": "size,kind\n0.5,cat\n1.5,dog\n"}}},
)


class UploadForm(files.ReadOptions, defer_build=False):
    """A file, and how to read it."""

    file: UploadFile


class DownloadQuery(QueryModel):
    """The format in which to download an array."""

    format: files.DownloadFormat = Field(
        "json", description="`npz` is a sparse matrix, as `scipy.sparse.load_npz` reads it."
    )


class TableQuery(QueryModel):
    """The format in which to download a table."""

    format: TableFormat = "csv"


class PreviewQuery(QueryModel):
    """How much of a table to show."""

    limit: int = Field(10, ge=1, le=100, description="How many rows.")


class IdsQuery(QueryModel):
    """A second table to compare ids with, and perhaps the columns to compare."""

    join: str | None = Field(None, pattern=_ID_PATTERN, description="The second table's id.")
    on: str | None = Field(None, description="The first table's column. By default, any that fits.")
    join_on: str | None = Field(None, description="The second's, if it is not called as `on` is.")


class ColumnsQuery(IdsQuery):
    """Other tables to put beside a table or below it, as a request's `table` does."""

    on: str | None = Field(None, description="The first table's column of ids.")
    by_position: bool | None = Field(None, description="True if both are in the same order.")
    stack: str | None = Field(
        None,
        pattern=f"^{_ANY_ID}(,{_ANY_ID})*$",
        description=f"The ids of up to {MAX_STACKED} tables whose rows are added, between commas.",
    )


async def _checked_id(dataset: Annotated[str, _ID]) -> str:
    if not re.fullmatch(_ID_PATTERN, dataset):
        raise NotFound("there is no such data set; GET /v1/datasets lists yours")
    return dataset


DatasetId = Annotated[str, Depends(_checked_id)]


@router.post("/v1/datasets", status_code=201, responses={201: with_headers("Location")})
async def upload_dataset(
    call: Call, form: Annotated[UploadForm, _FORM], response: Response
) -> DatasetInfo:
    """Upload a file: a table or arrays, in any common format, compressed or not."""
    gateway, settings = call.gateway, call.gateway.settings
    received = ReceivedFile(
        Path(form.file.file.name),
        form.file.filename or "",
        files.ReadOptions.parse(form.model_dump(exclude={"file"}, exclude_defaults=True)),
        files.ReadLimits(settings.max_unpacked_bytes, settings.max_array_bytes),
    )
    limit = settings.max_storage_bytes
    saving = gateway.readers.call(call.owner, received.save, gateway.store, call.owner, limit)
    info, size = await call.while_connected(saving)
    gateway.storage.add(call.owner, size)
    log("data set stored", dataset=info.id, owner=call.owner)
    response.headers["location"] = call.location(f"/v1/datasets/{info.id}")
    return info


@router.get("/v1/datasets")
async def list_datasets(call: Call) -> DatasetList:
    """List your uploads."""
    datasets, undated = call.gateway.store.datasets(call.owner), datetime.min.replace(tzinfo=UTC)
    uploads: list[DatasetInfo] = await call.in_thread(list, datasets.uploads())
    uploads.sort(key=lambda each: each.created_at or undated, reverse=True)
    return DatasetList(datasets=[*uploads, datasets.describe(DIGITS)])


@router.get("/v1/datasets/{dataset}", responses=problems(NotFound, Damaged))
async def get_dataset(call: Call, dataset: DatasetId) -> DatasetInfo:
    """Describe a data set."""
    return await call.in_thread(call.gateway.store.datasets(call.owner).describe, dataset)


@router.get(
    "/v1/datasets/{dataset}/rows",
    response_model=Preview,
    responses=problems(NotFound, Damaged, TooLarge),
)
async def preview_table(
    call: Call, dataset: DatasetId, query: Annotated[PreviewQuery, Query()]
) -> Response:
    """Show the first rows of a table."""
    arguments = call.gateway.store, call.owner, dataset, query.limit
    return json_response(await call.calculate(downloads.preview, *arguments))


@router.get(
    "/v1/datasets/{dataset}/ids",
    response_model=TableIds,
    responses=problems(NotFound, Damaged, TooLarge),
)
async def find_ids(call: Call, dataset: DatasetId, query: Annotated[IdsQuery, Query()]) -> Response:
    """List the columns that can be ids, and count the rows that a join would match."""
    arguments = call.gateway.store, call.owner, dataset, query.join, query.on, query.join_on
    return json_response(await call.calculate(downloads.ids, *arguments))


@router.get(
    "/v1/datasets/{dataset}/columns",
    response_model=TableColumns,
    responses=problems(NotFound, Damaged, TooLarge),
)
async def list_columns(
    call: Call, dataset: DatasetId, query: Annotated[ColumnsQuery, Query()]
) -> Response:
    """List a table's columns, under the names that they have once other tables are added."""
    stack = query.stack.split(",") if query.stack else None
    reference = TableReference.parse(query.model_dump() | {"dataset": dataset, "stack": stack})
    arguments = call.gateway.store, call.owner, reference
    return json_response(await call.calculate(downloads.columns, *arguments))


@router.delete(
    "/v1/datasets/{dataset}",
    status_code=204,
    response_class=Response,
    responses=problems(NotFound, Conflict),
)
async def delete_dataset(call: Call, dataset: DatasetId) -> None:
    """Delete a data set, unless an unfinished job needs it."""
    await call.in_thread(removal.delete_dataset, call.gateway.store, call.owner, dataset)
    log("data set deleted", dataset=dataset, owner=call.owner)


@router.get(
    "/v1/datasets/{dataset}/arrays/{array:path}",
    response_model=list[Any],
    responses=file_response(*files.MEDIA_TYPES.values()) | problems(NotFound, Damaged, TooLarge),
)
async def download_array(
    call: Call,
    dataset: DatasetId,
    array: Annotated[str, fastapi.Path(description="The array's name.", examples=["x"])],
    query: Annotated[DownloadQuery, Query()],
) -> Response:
    """Download one array of a data set."""
    store, format, info = call.gateway.store, query.format, await get_dataset(call, dataset)
    arguments = store, call.owner, dataset, array, format, call.gateway.settings.max_array_bytes
    headers = download_headers(Path(info.filename or dataset[:8]).stem, array, format=format)
    media_type = files.MEDIA_TYPES[format]
    if info.columns is None and not any(each.sparse for each in info.arrays.values()):
        # A dense array is mapped from its file, so sending it takes the memory of one block.
        blocks = await call.in_thread(downloads.array_blocks, *arguments)
        return StreamingResponse(blocks, headers=headers, media_type=media_type)
    pieces = _written_aside(call, downloads.array_blocks, *arguments)
    return call.paced(pieces, StreamingResponse((), headers=headers, media_type=media_type))


@router.get(
    "/v1/datasets/{dataset}/table",
    response_class=Response,
    responses=file_response(*TABLE_MEDIA_TYPES.values()) | problems(NotFound, Damaged, TooLarge),
)
async def download_table(
    call: Call, dataset: DatasetId, query: Annotated[TableQuery, Query()]
) -> Response:
    """Download a table with its header, such as a job's results for each row."""
    arguments = call.gateway.store, call.owner, dataset, query.format
    headers = download_headers(dataset[:8], "table", format=query.format)
    head = StreamingResponse((), headers=headers, media_type=TABLE_MEDIA_TYPES[query.format])
    return call.paced(_written_aside(call, downloads.table_blocks, *arguments), head)


async def _written_aside(
    call: Call, blocks: Callable[..., Iterator[bytes]], *arguments: Any
) -> AsyncGenerator[bytes, None]:
    """The pieces of a file that another process first writes to the scratch folder."""
    async with call.gateway.scratch_downloads.one(call.owner):
        with NamedTemporaryFile(dir=call.gateway.store.scratch) as file:
            await call.calculate(downloads.save, file.name, blocks, *arguments)
            # Even an empty file has a first piece, with which the answer begins.
            yield file.read(CHUNK_BYTES)
            while piece := file.read(CHUNK_BYTES):
                yield piece
