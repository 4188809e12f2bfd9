"""Uploading, describing, downloading and deleting data sets."""

import itertools
import math
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import fastapi
from fastapi import Depends, Form, Query, Response, UploadFile
from fastapi.responses import StreamingResponse
from pydantic import Field

from genbound import files
from genbound.data.builtin_data import DIGITS
from genbound.data.choosing import usual_arrays
from genbound.data.datasets import Dataset
from genbound.data.descriptions import DatasetInfo, DatasetList, Preview, TableIds
from genbound.data.frames import Frame
from genbound.data.row_ids import SourceRows, id_columns, id_match, id_matches
from genbound.errors import Conflict, Damaged, NotFound, TooLarge
from genbound.files.table_writer import TABLE_MEDIA_TYPES, TableFormat, csv_header, write_table
from genbound_service.calculations import ReceivedFile
from genbound_service.routing import (
    Call,
    QueryModel,
    download_headers,
    file_response,
    keyed_router,
    problems,
    with_headers,
)
from genbound_workers.logs import log
from genbound_workers.store import removal

router = keyed_router("datasets")
_ID_PATTERN = rf"^({DIGITS}|[0-9a-f]{{32}}(-[0-9a-f]{{16}})?)$"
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
def list_datasets(call: Call) -> DatasetList:
    """List your uploads."""
    datasets, undated = call.gateway.store.datasets(call.owner), datetime.min.replace(tzinfo=UTC)
    uploads = sorted(datasets.uploads(), key=lambda each: each.created_at or undated, reverse=True)
    return DatasetList(datasets=[*uploads, datasets.describe(DIGITS)])


@router.get("/v1/datasets/{dataset}", responses=problems(NotFound, Damaged))
async def get_dataset(call: Call, dataset: DatasetId) -> DatasetInfo:
    """Describe a data set."""
    return await call.in_thread(call.gateway.store.datasets(call.owner).describe, dataset)


@router.get("/v1/datasets/{dataset}/rows", responses=problems(NotFound, Damaged))
def preview_table(
    call: Call, dataset: DatasetId, query: Annotated[PreviewQuery, Query()]
) -> Preview:
    """Show the first rows of a table."""
    return Preview.of(_table(call, dataset), query.limit)


@router.get("/v1/datasets/{dataset}/ids", responses=problems(NotFound, Damaged))
def find_ids(call: Call, dataset: DatasetId, query: Annotated[IdsQuery, Query()]) -> TableIds:
    """List the columns that can be ids, and count the rows that a join would match."""
    first, matches = _table(call, dataset), []
    if query.join is not None and query.on is not None:
        second, on = _table(call, query.join), first.find(query.on, "on")
        matches = [id_match(first, on, second, second.find(query.join_on or on, "join_on"))]
    elif query.join is not None:
        matches = id_matches(SourceRows(first), SourceRows(_table(call, query.join)))
    return TableIds(ids=id_columns(first), matches=matches)


def _table(call: Call, dataset: str) -> Frame:
    frame = call.gateway.store.datasets(call.owner).find(dataset).frame
    if frame is None:
        raise NotFound("the data set holds arrays, not a table; download one of its `arrays`")
    return frame


@router.delete(
    "/v1/datasets/{dataset}",
    status_code=204,
    response_class=Response,
    responses=problems(NotFound, Conflict),
)
def delete_dataset(call: Call, dataset: DatasetId) -> None:
    """Delete a data set, unless an unfinished job needs it."""
    removal.delete_dataset(call.gateway.store, call.owner, dataset)
    log("data set deleted", dataset=dataset, owner=call.owner)


@router.get(
    "/v1/datasets/{dataset}/arrays/{array:path}",
    response_model=list[Any],
    responses=file_response(*files.MEDIA_TYPES.values()) | problems(NotFound, Damaged, TooLarge),
)
def download_array(
    call: Call,
    dataset: DatasetId,
    array: Annotated[str, fastapi.Path(description="The array's name.", examples=["x"])],
    query: Annotated[DownloadQuery, Query()],
) -> Response:
    """Download one array of a data set."""
    datasets, limit = call.gateway.store.datasets(call.owner), call.gateway.settings.max_array_bytes
    format, contents = query.format, datasets.find(dataset)
    arrays = usual_arrays(contents.frame) if contents.frame else contents.arrays
    if array not in arrays:
        raise NotFound(f"the data set has no such array; it has: {', '.join(arrays) or 'none'}")
    if arrays[array].info.sparse and format != "npz" and 8 * math.prod(arrays[array].shape) > limit:
        raise TooLarge(f"written densely it would pass {limit:,} bytes; ask for format=npz")
    origin = Path(datasets.describe(dataset).filename or dataset[:8]).stem
    blocks, named = files.write(arrays[array].load(), format), Dataset(arrays).named(array)
    # A dictionary that is uploaded again is matched to samples by these names.
    if format == "csv" and named.columns and len(named.shape) == 2 and not contents.frame:
        blocks = itertools.chain([csv_header(named.columns)], blocks)
    return StreamingResponse(
        blocks,
        media_type=files.MEDIA_TYPES[format],
        headers=download_headers(origin, array, format=format),
    )


@router.get(
    "/v1/datasets/{dataset}/table",
    response_class=Response,
    responses=file_response(*TABLE_MEDIA_TYPES.values()) | problems(NotFound, Damaged),
)
def download_table(
    call: Call, dataset: DatasetId, query: Annotated[TableQuery, Query()]
) -> Response:
    """Download a table with its header, such as a job's results for each row."""
    return StreamingResponse(
        write_table(_table(call, dataset), query.format),
        media_type=TABLE_MEDIA_TYPES[query.format],
        headers=download_headers(dataset[:8], "table", format=query.format),
    )
