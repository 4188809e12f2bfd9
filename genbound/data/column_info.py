"""What is known about a table's column without loading its cells."""

import re
from typing import Literal

from pydantic import Field

from genbound.fields import Model

ColumnType = Literal["integer", "number", "boolean", "text", "list", "other"]
ColumnRole = Literal["model", "item", "grade", "answer"]
COUNTS_ROWS = "counts the rows"
ID_NAME = re.compile(
    r"(?i:id|idx|index|#|no\.?|nr\.?|row|row[ _]?(number|num|no|id)|unnamed: \d+|.*[ _.-]id)"
    r"|.*[a-z]I[dD]"
)
MAX_NAME_LENGTH = 10_000


class ColumnInfo(Model):
    """A column's name and type, its missing cells, and what it cannot be used for."""

    name: str
    type: ColumnType = Field(
        description="A `text` column serves as numbers too, unless it has `not_numbers`."
    )
    missing: int = Field(0, description="How many of its cells have no value.")
    first_missing: int | None = Field(None, description="The row of the first, counted from 1.")
    missing_as: str | None = Field(None, description="A word, such as NA, read as a missing cell.")
    first_infinite: int | None = Field(None, description="The row of its first infinity.")
    width: int | None = Field(
        None, description="The length of a `list`, if every row holds equally many numbers."
    )
    is_index: bool = Field(False, description="A row index, which is used only if it is named.")
    name_in_doubt: bool = Field(
        False,
        description="Its name may be a cell of the file's first sample, so the column is used only "
        "if it is named.",
    )
    like_id: str | None = Field(None, description="Why it is a feature only if it is named.")
    not_numbers: str | None = Field(None, description="Why it cannot serve as numbers.")
    not_labels: str | None = Field(None, description="Why it cannot serve as labels.")
    role: ColumnRole | None = Field(
        None,
        description="What the column means, if the format of an evaluation's log says so. `answer` "
        "is the expected answer, the model's own, or anything else that the run produced.",
    )
