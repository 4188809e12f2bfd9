"""Inspect's `.eval` logs: the parts of its JSON log, as the members of a zip archive."""

import copy
import zipfile
import zlib
from typing import Any

import pyarrow as pa
from pydantic_core import from_json

from genbound.files.json_files import parsed_size, records_upload
from genbound.files.logs import INSPECT_FIELDS, find_log
from genbound.files.source import SourceFile
from genbound.files.upload import ReadLimits, ReadOptions, Upload, unreadable

_ZSTANDARD = 93


def read_eval(source: SourceFile, options: ReadOptions, limits: ReadLimits) -> Upload:
    """The samples of the log. Of a sample that was logged twice, the later record counts."""
    source.check_members(limits, _ZSTANDARD)
    members, samples = source.members or {}, []
    with source.open() as stream, zipfile.ZipFile(stream) as archive:
        # A run that has not ended has no header yet.
        header = members.get("header.json") or members["_journal/start.json"]
        log = {"status": "started", **_parsed(archive, header, limits)}
        for name, member in members.items():
            if name.startswith("samples/"):
                # Transcripts are most of a log, and only one is held at a time.
                sample = _parsed(archive, member, limits)
                samples.append({key: sample[key] for key in INSPECT_FIELDS if key in sample})
    if not (table := find_log(log | {"samples": samples}, source.name)):
        raise unreadable("is an Inspect log that names no task; write it again")
    return records_upload(table, options, limits)


def _parsed(archive: zipfile.ZipFile, member: zipfile.ZipInfo, limits: ReadLimits) -> Any:
    limits.check_arrays(member.file_size)
    is_zstandard = member.compress_type == _ZSTANDARD
    content = _zstandard(archive, member) if is_zstandard else archive.read(member)
    limits.check_arrays(parsed_size(content))
    return from_json(content, allow_inf_nan=True)


def _zstandard(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """zipfile lacks this method before Python 3.14, so it gives the packed bytes to Arrow."""
    packed = copy.copy(member)
    packed.compress_type, packed.file_size = zipfile.ZIP_STORED, member.compress_size
    del packed.CRC
    frames = pa.CompressedInputStream(pa.BufferReader(archive.read(packed)), "zstd")
    if zlib.crc32(content := frames.read(member.file_size)) != member.CRC:
        raise ValueError(f"the checksum of {member.filename} is wrong")
    return bytes(content)
