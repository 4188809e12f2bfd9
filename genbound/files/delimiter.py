"""Asks DuckDB's CSV sniffer what separates the cells of a table."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from genbound.files.notation import MISSING
from genbound.files.text import Block, single_spaced

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SAMPLE_LINES = 24
_LONGEST_SAMPLE_LINE = 2000
# The sniffer's time and memory grow with the columns, so it is shown only the first hundred.
_FIRST_CELLS = re.compile("|".join(f"(?:[^{d}]*+[{d}]){{100}}" for d in (";\t|", ",", " ")))
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")
_SETTINGS = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "python_enable_replacements": False,
    "threads": 1,
}


def detect_delimiter(head: Block) -> str:
    """DuckDB tries neither spaces nor decimal commas unasked, so it is asked about each in turn.

    The answer that finds the largest share of columns of numbers wins.
    """
    sample = _sample(head)
    pointed = _DECIMAL_COMMA.sub(".", sample)
    questions = [(sample, "")]
    if pointed != sample and re.search(r"[;\t|]", sample):
        questions.append((pointed, ""))
    if " " in (spaced := single_spaced(pointed)):
        questions.append((spaced, ", delim=' '"))
    answers = [answer for question in questions if (answer := _sniff(*question))]
    return max(answers, key=lambda answer: answer[1:], default=(",", 0.0, False))[0]


def _sample(head: Block) -> str:
    """Lines from the body of the table, away from its title and its footer."""
    lines = [line for line in head.filled_lines(",;").values() if not line.startswith("#")]
    lines = [line for line in lines if re.search(r"\d", line)] or lines
    lines = lines[len(lines) // 3 : -1] if len(lines) > 5 else lines
    return "".join(_plain(line) + "\n" for line in lines[-_SAMPLE_LINES:])


def _plain(line: str) -> str:
    """The start of a line, without the quotes and padding that mislead the sniffer."""
    line = re.sub(" +", " ", line[: 10 * _LONGEST_SAMPLE_LINE]).lstrip(" ")
    line = re.sub(r'"([^"]*)"', lambda cell: re.sub(r"[,;|\s]", "", cell[1]), line)
    line = re.sub(r' ?([,;|]) ?|["\0]', r"\1", line)
    start = _FIRST_CELLS.match(line)
    return start[0][:-1] if start else line[:_LONGEST_SAMPLE_LINE]


def _sniff(sample: str, setting: str) -> tuple[str, float, bool] | None:
    """The delimiter, the share of columns that hold numbers, and whether there are several."""
    import duckdb

    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as file:
        file.write(sample)
        file.seek(0)
        # DuckDB takes a path as a glob. This one has nothing of the user's or the machine's in it.
        path = f"/dev/fd/{file.fileno()}"
        query = f"""
            SELECT Delimiter, Columns FROM sniff_csv('{path}', quote='', escape='', comment='',
                nullstr={sorted(MISSING)}, auto_type_candidates=['DOUBLE'], ignore_errors=true
                {setting})"""
        with confined(path) as database:
            try:
                [(delimiter, columns)] = database.execute(query).fetchall()
            except duckdb.InvalidInputException:
                return None
    numbers = sum(column["type"] == "DOUBLE" for column in columns)
    return delimiter, numbers / len(columns), len(columns) > 1


@contextmanager
def confined(path: str) -> "Iterator[DuckDBPyConnection]":
    """A database that can open `path` and nothing else: no other file, extension or address."""
    import duckdb

    with duckdb.connect(config={**_SETTINGS}) as database:
        database.execute(
            f"SET allowed_paths=['{path}']; SET enable_external_access=false; "
            "SET lock_configuration=true"
        )
        yield database
