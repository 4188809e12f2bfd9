"""The formats that can be read, and `read`, which tells them apart by a file's contents."""

import errno
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from genbound.data.array_info import Values, as_storable
from genbound.data.frames import listed, quoted
from genbound.errors import GenboundError, InvalidInput, TooLarge
from genbound.files.source import SourceFile, open_source
from genbound.files.text import Text
from genbound.files.upload import ReadLimits, ReadOptions, Upload, unreadable

Test = Callable[[SourceFile, ReadOptions], object]


@dataclass(frozen=True)
class Format:
    """A kind of file: how it is recognised, the function that reads it, and its options."""

    title: str
    matches: Test
    # Imported only for its own files, since some readers take longer to load than to run.
    reader: str
    options: tuple[str, ...] = ()


def _starts(pattern: bytes) -> Test:
    return lambda source, _: re.match(pattern, source.head, re.DOTALL)


def _text_starts(pattern: str) -> Test:
    return lambda source, options: (
        not options.format and re.match(pattern, Text(source, options).top)
    )


def _has_member(pattern: str) -> Test:
    return lambda source, _: any(re.fullmatch(pattern, name) for name in source.members or ())


def _is_npz(source: SourceFile, _: ReadOptions) -> bool:
    return source.members is not None and all(name.endswith(".npy") for name in source.members)


def _is_libsvm(source: SourceFile, options: ReadOptions) -> bool:
    if options.format:
        return options.format == "libsvm"
    text = Text(source, options)
    return ":" in text.head.text and bool(_function("libsvm:is_libsvm")(text))


_COLUMNS = ("label", "drop", "keep", "similar_labels")
_SHEET = (*_COLUMNS, "header", "skip_rows", "skip_footer", "decimal", "thousands", "na")
_BINARY_FORMATS = [
    Format("an npy file", _starts(rb"\x93NUMPY"), "array_files:read_npy", ("label", "drop")),
    Format("an npz file", _is_npz, "array_files:read_npz", ("label",)),
    Format("a MATLAB file", _starts(rb"MATLAB 5"), "array_files:read_matlab"),
    Format("a Parquet file", _starts(rb"PAR1\x15"), "arrow_files:read_parquet", _COLUMNS),
    Format("a Feather file", _starts(rb"ARROW1|\xff{4}"), "arrow_files:read_feather", _COLUMNS),
    Format("a workbook", _has_member(r"xl/workbook\.xml"), "excel:read_excel", (*_SHEET, "sheet")),
    Format(
        "an Inspect log", _has_member(r"_journal/start\.json"), "inspect_zip:read_eval", _COLUMNS
    ),
]
_TEXT_FORMATS = [
    Format(
        "a Matrix Market file",
        _text_starts(r"(?i)\s*%%MatrixMarket"),
        "array_files:read_matrix_market",
        ("encoding",),
    ),
    Format(
        "an ARFF file",
        _text_starts(r"(?i)(\s*+%[^\r\n]*+)*+\s*+@relation"),
        "arff:read_arff",
        (*_COLUMNS, "encoding"),
    ),
    Format(
        "a JSON file",
        # Under a comment it is not JSON, but its reader is the one to say so.
        _text_starts(r'(\s*+(#|//|`).*+)*+\s*(\[\s*([\[{"]|[-+.\w]+\s*,)|\{\s*")'),
        "json_files:read_json",
        (*_COLUMNS, "encoding", "orient"),
    ),
    Format(
        "LIBSVM text (for a table, give `format=table`)",
        _is_libsvm,
        "libsvm:read_libsvm",
        ("label", "skip_rows", "similar_labels", "encoding", "format", "features", "first_index"),
    ),
    Format(
        "a text table (for LIBSVM, give `format=libsvm`)",
        lambda *_: True,
        "delimited:read_delimited",
        (*_SHEET, "encoding", "format", "delimiter"),
    ),
]
# What people send by mistake.
_MISTAKES = {
    _has_member(r"\[Content_Types\]\.xml|mimetype"): "an .ods or other office file; save it as CSV",
    _has_member(r".*\.pkl"): "a zipped pickle, which is never loaded; save the arrays as npz",
    _starts(rb"\x80[\x02-\x05]"): "a pickle, which is never loaded; save the arrays as npz",
    _starts(rb"\xd0\xcf\x11\xe0"): "an old (.xls) or encrypted workbook; save it as .xlsx or CSV",
    _starts(rb"\x89HDF"): "an HDF5 file; save the arrays with numpy.savez",
    _starts(rb"MATLAB 7\.3"): "a MATLAB 7.3 file, which is HDF5; save it with `save -v7`",
    _starts(rb"FEA1"): "a Feather file of version 1; save it again with a current pyarrow",
    _starts(rb"RD[XA]\d\n|X\n\0\0"): "an R data file; save the table with write.csv",
    _starts(rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!"): "a zstd, 7z or RAR archive; use gzip or zip",
    _starts(rb"\x1f\x8b"): "compressed twice; unpack it once",
    _starts(rb".{257}ustar[ \0]"): "a tar archive; upload one file at a time",
    _starts(rb"%PDF-|\x89PNG|\xff\xd8\xff"): "a document or a picture; upload a table or an array",
    _starts(rb"(?i)\s*<(!doctype|html|\?xml)"): "a web page or XML, perhaps a failed download",
    _starts(rb"version https://git-lfs"): "a Git LFS pointer; fetch the file with `git lfs pull`",
}


def read(
    path: Path | str,
    filename: str | None = None,
    options: ReadOptions | None = None,
    limits: ReadLimits | None = None,
) -> Upload:
    """A file's table or arrays. `filename` is what its owner calls it, if that is not `path`."""
    path, options, limits = Path(path), options or ReadOptions(), limits or ReadLimits()
    name = Path(filename) if filename else path.absolute()
    try:
        source = replace(open_source(path, limits), name=name)
        upload: Upload = _function(_format_of(source, options).reader)(source, options, limits)
        limits.check_arrays(upload.size if upload.columns else 0)
        arrays = {name: _admitted(name, values) for name, values in upload.arrays.items()}
    except (GenboundError, ImportError):
        raise
    except MemoryError:
        raise TooLarge("the file needs more memory than there is; upload fewer rows") from None
    except Exception as error:
        if type(error) is UnicodeError:
            # UTF-16 and UTF-32 insist on their byte-order mark.
            cure = "does not fit the file; give another, or none"
            raise InvalidInput("encoding", cure, code="conflict") from None
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            # A full disk is not the file's fault. A seek to a damaged offset gives EINVAL.
            raise
        # On damaged bytes zlib, zipfile, numpy, SciPy and Arrow raise a dozen unrelated classes.
        cause = f"is truncated or damaged ({str(error)[:200] or type(error).__name__!a})"
        raise unreadable(f"{quoted(name.name)} {cause}; save it again") from error
    return replace(upload, arrays=arrays).with_facts(compression=source.compression)


def _format_of(source: SourceFile, options: ReadOptions) -> Format:
    found = next((each for each in _BINARY_FORMATS if each.matches(source, options)), None)
    if found is None:
        for matches, what in _MISTAKES.items():
            if options.format is None and matches(source, options):
                raise InvalidInput("file", f"is {what}", code="unsupported")
        if names := source.members:
            raise unreadable(f"holds {len(names)} files ({listed(names)}); upload only one")
        found = next(each for each in _TEXT_FORMATS if each.matches(source, options))
    # An option that does not apply would be ignored in silence.
    harmless = ["label"] if options.unlabelled else []
    for name, value in options:
        if value is not None and name not in (*found.options, *harmless):
            cause = f"does not apply to {found.title}; leave it out"
            raise InvalidInput(name, cause, code="conflict")
    return found


def _function(name: str) -> Any:
    return resolve_name(f"genbound.files.{name}")


def _admitted(name: str, values: Values) -> Values:
    if 0 in values.shape:
        raise unreadable(f"`{name}` is empty (shape {values.shape}); save some values")
    try:
        return as_storable(values)
    except ValueError as error:
        raise unreadable(f"`{name}`: {error}") from None
