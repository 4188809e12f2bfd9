"""Parquet and Feather. Each is measured before Arrow writes it out in memory."""

from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genbound.data.array_info import MAX_LABELS
from genbound.data.arrow_columns import flattened, pandas_index, standard
from genbound.data.reading import FormatName, Reading
from genbound.files.columns import check_width, table_upload
from genbound.files.source import SourceFile
from genbound.files.upload import ReadLimits, ReadOptions, Upload

# A compressed Arrow buffer is its length and then an LZ4 or a Zstandard frame, which starts so.
_FRAME_STARTS = 0x184D2204, 0xFD2FB528


def _upload(table: Any, format: FormatName, options: ReadOptions, limits: ReadLimits) -> Upload:
    fields = list(flattened(zip(table.column_names, table.columns, strict=True)))
    limits.check_arrays(sum(_decoded_bytes(cells) for _, cells in fields))
    names, cells = [name for name, _ in fields], [cells for _, cells in fields]
    # Coding text takes longer than reading it, and Arrow lets other threads run meanwhile.
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        columns = list(pool.map(standard, cells))
    return table_upload(Reading(format=format), names, columns, options, pandas_index(table, names))


def _decoded_bytes(cells: Any) -> int:
    """A long text that repeats is small as a dictionary or as views, and a bomb written out."""
    if pa.types.is_primitive(cells.type):
        return 8 * len(cells)
    if isinstance(cells, pa.ChunkedArray):
        return sum(map(_decoded_bytes, cells.chunks))
    if isinstance(cells, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        return _decoded_bytes(cells.values)
    words = getattr(cells, "dictionary", cells)
    if words.type in (pa.string_view(), pa.binary_view()):
        # Arrow has no function for this. Each view of 16 bytes starts with its length.
        lengths = pa.array(np.frombuffer(words.buffers()[1], np.uint32)[4 * words.offset :: 4])
    elif words.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        lengths = pc.binary_length(words)
    else:
        return int(max(cells.nbytes, 8 * len(cells)))
    counted = [lengths] if words is cells else [lengths, lengths.take(cells.indices)]
    return int(max(pc.sum(each).as_py() or 0 for each in counted)) + 4 * len(cells)


def read_parquet(source: SourceFile, options: ReadOptions, limits: ReadLimits) -> Upload:
    """The table, with the types that the file declares."""
    import pyarrow.parquet as pq

    with source.open() as opened:
        # Arrow would copy all that it reads from a Python stream.
        stream = opened if source.compression else pa.OSFile(str(opened.name))
        metadata = pq.read_metadata(stream)
        check_width(metadata.num_columns)
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        chunks = [(g, g.column(c)) for g in groups for c in range(metadata.num_columns)]
        limits.check_unpacked(sum(chunk.total_uncompressed_size for _, chunk in chunks))
        limits.check_arrays(8 * sum(max(chunk.num_values, g.num_rows) for g, chunk in chunks))
        settings = {"metadata": metadata, "pre_buffer": False, "page_checksum_verification": True}
        plain = pq.ParquetFile(stream, **settings)
        # Text is read as dictionaries, which can be measured before they are written out.
        text = [chunk for _, chunk in chunks if chunk.physical_type == "BYTE_ARRAY"]
        deltas = [chunk for chunk in text if "DELTA" in str(chunk.encodings)]
        _measure_deltas(plain, deltas, limits)
        paths = {chunk.path_in_schema for chunk in text} - {c.path_in_schema for c in deltas}
        coded = pq.ParquetFile(stream, read_dictionary=paths, **settings) if paths else plain
        # All at once, the columns would take three times their size.
        schema, columns, size = coded.schema_arrow, [], 0
        for index, name in enumerate(schema.names):
            file = plain if name in paths and _are_ids(coded, name, limits) else coded
            columns.append(file.reader.read_column(index))
            limits.check_arrays(size := size + _decoded_bytes(columns[-1]))
    table = pa.table(columns, schema.names, metadata=schema.metadata)
    if not table.num_rows == metadata.num_rows == sum(group.num_rows for group in groups):
        raise ValueError("its counts of rows disagree")
    return _upload(table, "parquet", options, limits)


def _measure_deltas(file: Any, chunks: list[Any], limits: ReadLimits) -> None:
    """Arrow reads delta-coded text only in full, where each cell may be as long as its chunk."""
    if chunks:
        rows = 1 + limits.array_bytes // sum(chunk.total_uncompressed_size for chunk in chunks)
        batches = file.iter_batches(rows, columns={chunk.path_in_schema for chunk in chunks})
        for size in accumulate(batch.nbytes for batch in batches):
            limits.check_arrays(size)


def _are_ids(file: Any, name: str, limits: ReadLimits) -> bool:
    """Whether a column has too many words to be quick as a dictionary, and is safe without."""
    # The first row of a group brings all the words that its other rows can repeat.
    firsts = (islice(file.iter_batches(1, [g], [name]), 1) for g in range(file.num_row_groups))
    cells = [column for batch in chain.from_iterable(firsts) for column in batch.columns]
    words = [column.dictionary for column in cells if pa.types.is_dictionary(column.type)]
    longest = max((pc.max(pc.binary_length(each)).as_py() or 0 for each in words), default=0)
    many = any(len(each) > MAX_LABELS for each in words)
    return many and longest * file.metadata.num_rows <= limits.array_bytes


def read_feather(source: SourceFile, options: ReadOptions, limits: ReadLimits) -> Upload:
    """The table in an Arrow file or stream, with the types that it declares."""
    with source.open() as stream:
        content = stream.read()
    is_file, unpacked = content.startswith(b"ARROW1"), 0
    # In a file Arrow insists that buffers start at multiples of 8 bytes, but not in a stream.
    for shift in range(1 if is_file else 8):
        words = np.frombuffer(content, "<u8", (len(content) - shift) // 8, shift)
        sizes = words[:-1][np.isin(words.view("<u4")[2::2], _FRAME_STARTS, kind="sort")]
        # A larger number is a chance match within the data, or more than Arrow could allocate.
        unpacked += sum(sizes[sizes < 2**40].tolist())
    limits.check_arrays(unpacked)
    limits.check_unpacked(unpacked)
    table = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(content).read_all()
    limits.check_arrays(8 * table.num_rows * table.num_columns)
    table.validate(full=True)
    return _upload(table, "feather", options, limits)
