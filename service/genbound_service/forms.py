"""Multipart bodies, read without holding their file in memory."""

import os
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

from python_multipart import create_form_parser
from python_multipart.exceptions import FileError, FormParserError
from python_multipart.multipart import Field, File
from starlette.datastructures import FormData, UploadFile

from genbound.errors import InvalidInput, Malformed

_AS_CURL_DOES = "as in `curl -F file=@data.csv`"
_PARSER_SETTINGS = {"UPLOAD_DELETE_TMP": False, "MAX_FIELDS": 64, "MAX_FIELD_SIZE": 2**16}


async def read(chunks: AsyncIterator[bytes], content_type: str, folder: str) -> FormData:
    """The form's text fields and its one `file`, which is saved in `folder`."""
    if not content_type.lower().startswith("multipart/form-data"):
        raise InvalidInput("file", f"send multipart/form-data, {_AS_CURL_DOES}", code="wrong_type")
    fields: list[tuple[str, str]] = []
    files: list[File] = []

    def add_field(field: Field) -> None:
        if field.field_name == b"file":
            raise InvalidInput("file", f"is text; send a file, {_AS_CURL_DOES}", code="wrong_type")
        fields.append((_text(field.field_name), _text(field.value)))

    def add_file(file: File) -> None:
        if file.in_memory:
            file.flush_to_disk()
        file.close()
        if file.field_name != b"file" or files:
            raise InvalidInput(
                "file", "send exactly one file, in the form field `file`", code="too_many"
            )
        files.append(file)

    try:
        headers = {"Content-Type": content_type.encode("latin-1")}
        settings = _PARSER_SETTINGS | {"UPLOAD_DIR": folder}
        parser = create_form_parser(headers, add_field, add_file, settings)
        async for chunk in chunks:
            parser.write(chunk)
    except FileError:
        raise
    except FormParserError as error:
        raise Malformed(f"the multipart body is broken: {ascii(str(error))[:200]}") from None
    if not files:
        raise InvalidInput(
            "file", f"is missing or cut short; send it {_AS_CURL_DOES}", code="required"
        )
    each_once(fields)
    path, filename = Path(os.fsdecode(files[0].actual_file_name or b"")), files[0].file_name
    upload = UploadFile(path.open("rb"), filename=_text(filename)[:255])
    return FormData([*fields, ("file", upload)])


def each_once(fields: Iterable[tuple[str, str]]) -> None:
    """Refuse a form or a query in which one value would silently replace another."""
    seen: dict[str, str] = {}
    for name, value in fields:
        if seen.setdefault(name, value) != value:
            raise InvalidInput(name[:100], "is given twice; give it once", code="repeated")


def _text(content: bytes | None) -> str:
    return (content or b"").decode(errors="replace")
