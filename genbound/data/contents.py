"""What a data set holds, wherever it is: in the store, in a file, or in memory."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from genbound.data.arrays import Array
from genbound.data.frames import Frame
from genbound.data.reading import Reading

# A wider matrix is joined to a table as one column of lists only.
_MAX_NUMBERED = 1000


@dataclass(frozen=True)
class Contents:
    """Either named `arrays` or a table's `frame`, with what an answer calls their file."""

    arrays: Mapping[str, Array] = field(default_factory=dict)
    frame: Frame | None = None
    filename: str = ""

    @classmethod
    def of(cls, source: Any, filename: str = "") -> Self:
        """From a table in memory, or from what `files.read` gave. Raises ValueError."""
        reading = getattr(source, "reading", None)
        if not isinstance(reading, Reading):
            return cls(frame=Frame.of(source))
        filename = with_sheet(filename, reading)
        if source.table is None:
            return cls({name: Array(each) for name, each in source.arrays.items()}, None, filename)
        facts = {"named": reading.header is not False, "label": reading.label}
        facts |= {"label": ""} if reading.unlabelled else {}
        return cls({}, Frame.of_typed(source.table, source.columns, **facts), filename)

    def as_frame(self) -> Frame:
        """The table, or else the arrays as its columns. Raises ValueError.

        The columns of a lone matrix can also be named one by one, by their numbers.
        """
        if self.frame is not None:
            return self.frame
        usable = {n: a for n, a in self.arrays.items() if len(a.shape) <= 2 and not a.info.sparse}
        columns = {name: array.dense(None) for name, array in usable.items()}
        if len(columns) == 1:
            [(name, values)] = columns.items()
            if values.ndim == 2 and values.shape[1] <= _MAX_NUMBERED:
                names = usable[name].columns or map(str, range(values.shape[1]))
                columns |= dict(zip(names, values.T, strict=True))
        return Frame.of(columns)


# Gives the data set that has an id, or raises LookupError.
Finder = Callable[[str], Contents]


def with_sheet(filename: str | None, reading: Reading | None) -> str:
    """What an answer calls a file: its name, and for a workbook the sheet."""
    if filename and reading and reading.sheet:
        return f"{filename}, sheet {reading.sheet}"
    return filename or ""
