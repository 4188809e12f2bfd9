"""Chooses the reader for a file by its contents, and admits the arrays that it gives."""

import errno
import re
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from genbound.data.array_info import Values, admit
from genbound.data.frames import quoted
from genbound.errors import GenboundError, InvalidInput, TooLarge
from genbound.files.source import WORKBOOK, ZIP_SIGNATURES, Source, open_source
from genbound.files.text import Text
from genbound.files.upload import ReadLimits, ReadOptions, Upload

_BINARY_READERS = {
    rb"\x93NUMPY": "array_files:read_npy",
    rb"PK\x03\x04|PK\x05\x06": "array_files:read_npz",
    rb"MATLAB 5": "array_files:read_matlab",
    rb"PAR1\x15": "table_files:read_parquet",
    rb"ARROW1|\xff\xff\xff\xff": "table_files:read_feather",
}
_TEXT_READERS = {
    r"(?i)\s*%%MatrixMarket": "array_files:read_matrix_market",
    r"(?i)(\s*+%[^\r\n]*+)*+\s*+@relation": "table_files:read_arff",
    # Under a comment it is not JSON, but its reader is the one to say so.
    r'(\s*+(#|//|`).*+)*+\s*(\[\s*([\[{"]|[-+.\w]+\s*,)|\{\s*")': "table_files:read_json",
}
# What people send by mistake, by how it starts.
_OTHER_FORMATS = {
    rb"\x80[\x02-\x05]": "a pickle, which is never loaded; save the arrays with numpy.savez",
    rb"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook (.xls); save it as .xlsx or CSV",
    rb"\x89HDF": "an HDF5 file; save the arrays with numpy.savez",
    rb"MATLAB 7\.3": "a MATLAB 7.3 file, which is HDF5; save it with `save -v7`",
    rb"FEA1": "a Feather file of version 1; save it again with a current pyarrow",
    rb"RD[XA]\d\n|X\n\0\0": "an R data file; save the table with write.csv",
    rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!": "a zstd, 7z or RAR archive; pack it with gzip or zip",
    rb"\x1f\x8b": "compressed twice; unpack it once",
    rb".{257}ustar[ \0]": "a tar archive; upload one file at a time",
    rb"%PDF-|\x89PNG|\xff\xd8\xff": "a document or a picture; upload a table or an array",
    rb"(?i)\s*<(!doctype|html|\?xml)": "a web page or XML, perhaps a failed download; upload CSV",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the file itself with `git lfs pull`",
}


def read(
    path: Path | str,
    filename: str | None = None,
    options: ReadOptions | None = None,
    limits: ReadLimits | None = None,
) -> Upload:
    """A file's table or arrays. Its contents choose the reader; `filename` is for messages."""
    path, options, limits = Path(path), options or ReadOptions(), limits or ReadLimits()
    try:
        source = open_source(path, limits)
        upload: Upload = _read(source, options, limits)
        arrays = {name: _admitted(name, values) for name, values in upload.arrays.items()}
    except (GenboundError, ImportError):
        raise
    except MemoryError:
        raise TooLarge("the file needs more memory than there is; upload fewer rows") from None
    except Exception as error:
        if type(error) is UnicodeError:
            # UTF-16 and UTF-32 insist on their byte-order mark.
            raise InvalidInput("encoding", "does not fit the file; give another, or none") from None
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            # A full disk is not the file's fault. A seek to a damaged offset gives EINVAL.
            raise
        # On damaged bytes zlib, zipfile, numpy, SciPy and Arrow raise a dozen unrelated classes.
        name, cause = quoted(filename or path.name), ascii(str(error)[:200] or type(error).__name__)
        message = f"{name} is truncated or damaged ({cause}); save it again"
        raise InvalidInput("file", message) from error
    reading = upload.reading.model_copy(update={"compression": source.compression})
    return replace(upload, arrays=arrays, reading=reading)


def _read(source: Source, options: ReadOptions, limits: ReadLimits) -> Any:
    """Each reader is imported only for its own files: some take longer to load than to run."""
    if source.head.startswith(ZIP_SIGNATURES) and WORKBOOK in source.zipped_names(limits):
        return _run("table_files:read_excel", source, options, limits)
    for signature, reader in _BINARY_READERS.items():
        if re.match(signature, source.head):
            return _run(reader, source, options, limits)
    text = Text(source, options)
    if options.format is None:
        for signature, what in _OTHER_FORMATS.items():
            if re.match(signature, source.head, re.DOTALL):
                raise InvalidInput("file", f"is {what}")
        for pattern, reader in _TEXT_READERS.items():
            if re.match(pattern, source.head.decode(text.encoding, "ignore").lstrip("\ufeff")):
                return _run(reader, text, options, limits)
    is_libsvm = options.format == "libsvm" if options.format else _run("libsvm:is_libsvm", text)
    reader = "libsvm:read_libsvm" if is_libsvm else "delimited:read_delimited"
    return _run(reader, text, options, limits)


def _run(function: str, *arguments: Any) -> Any:
    return resolve_name(f"genbound.files.{function}")(*arguments)


def _admitted(name: str, values: Values) -> Values:
    if 0 in values.shape:
        raise InvalidInput("file", f"`{name}` is empty (shape {values.shape}); save some values")
    try:
        return admit(values)
    except ValueError as error:
        raise InvalidInput("file", f"`{name}`: {error}") from None
