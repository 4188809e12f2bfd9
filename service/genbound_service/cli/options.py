"""What the commands share: where the service is, and how a request's fields are typed."""

import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from genbound import Client

CommandT = TypeVar("CommandT", bound=Callable[..., Any])

# Fields that hold an id or a column's name, which may look like a number.
_NAMES = ("dataset", "array", "join", "on", "join_on", "column")
_COLUMN_FIELDS = (
    *("label", "prediction", "score", "grade", "loss", "baseline"),
    *("judge", "baseline_judge", "group", "cluster", "model", "item"),
)
_LABELLED = ("train", "test", "data")
_ABOUT_FILES = ("header", "skip_rows", "skip_footer", "sheet", "decimal", "encoding")
_TYPED = "genbound.typed"

url = click.option(
    "--url",
    envvar="GENBOUND_URL",
    show_envvar=True,
    help="The service's address. Its key is read from GENBOUND_API_KEY.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
force = click.option("--force", is_flag=True, help="Replace a file that exists.")
file_path = click.Path(dir_okay=False, path_type=Path)
report = click.option("--report", type=file_path, help="Also write a report, to an .html file.")
target = click.option(
    "--target", type=float, help="Exit with 4 unless the certificate is at least this good."
)
reading = click.option(
    "--read",
    "reading",
    multiple=True,
    metavar="OPTION=VALUE",
    help="How to read a file, such as sheet=2, where that cannot be detected.",
)


def request(command: CommandT) -> CommandT:
    """Adds the arguments by which a command names an operation and its fields."""
    for option in (
        click.option("--example", is_flag=True, help="Start from the operation's example."),
        click.option(
            "--request", type=click.File("rb"), help="Start from a JSON file; - is stdin."
        ),
        click.argument("assignments", nargs=-1, metavar="[FIELD=VALUE]..."),
        click.argument("name"),
    ):
        command = option(command)
    return command


def connect(address: str | None) -> "Client":
    """A client of the service, which closes when the command ends."""
    from genbound import Client

    client = click.get_current_context().with_resource(Client(address, patience=0))
    # A service that was never there is reported at once. One that restarts is waited for.
    client.health()
    client.patience = 60
    return client


def value_of(text: str) -> Any:
    """JSON where it parses, a list where there are commas, and otherwise the text itself."""
    for reading in (text, {"True": "true", "False": "false"}.get(text, "")):
        try:
            return json.loads(reading)
        except ValueError:
            continue
    if text.startswith(("{", "[")):
        raise click.UsageError(f"{text[:60]!r} is not valid JSON; put it in single quotes")
    if "," in text and not text.startswith("@"):
        return [value_of(each.strip()) for each in text.split(",")]
    try:
        return float(text)
    except ValueError:
        return text


def pairs(assignments: Iterable[str]) -> dict[str, str]:
    """The text of each FIELD=VALUE, by its field."""
    found: dict[str, str] = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals or not name:
            raise click.UsageError(f"{assignment[:60]!r} is not FIELD=VALUE, such as n=1000")
        if found.setdefault(name.replace("-", "_"), text) != text:
            raise click.UsageError(f"{name} is given twice")
    return found


def fields(
    assignments: Iterable[str],
    file: IO[bytes] | None,
    example: dict[str, Any],
    files: bool = False,
) -> dict[str, Any]:
    """The example, then the file, then the assignments. A dot in a name goes one level in."""
    try:
        found = example | (json.load(file) if file else {})
    except (ValueError, TypeError) as error:
        raise click.UsageError(f"--request is not a JSON object: {error}") from None
    typed = click.get_current_context().meta[_TYPED] = pairs(assignments)
    given = {*found, *(path.partition(".")[0] for path in typed)}
    for path, text in sorted(typed.items(), key=lambda pair: pair[0].count(".")):
        *parents, name = path.split(".")
        place = found
        for parent in parents:
            place[parent] = dict(place[parent]) if isinstance(place.get(parent), dict) else {}
            place = place[parent]
        if files and name == "stack" and text.startswith("@"):
            place[name] = [_file_reference(name, each)["dataset"] for each in text[1:].split(",@")]
        elif files and text.startswith("@"):
            reference = _file_reference(name, text[1:])
            place[name] = reference["dataset"] if name in ("dataset", "join") else reference
        else:
            names_column = "table" in given and not parents and name in _COLUMN_FIELDS
            is_name = name in _NAMES or (names_column and "," not in text)
            place[name] = text if is_name else value_of(text)
    return found


def advice(context: click.Context, refused: Iterable[str]) -> str:
    """How to write a refused field that is about a file, or was typed as 10,000 or 0,05 or 5%."""
    for field in refused:
        if field in _ABOUT_FILES and context.invoked_subcommand == "run":
            return f". Write it as --read {field}=VALUE."
        if re.fullmatch(r"[\d.]+(%|(,[\d.]+)+)", context.meta.get(_TYPED, {}).get(field, "")):
            return ". Write a number as 10000 or 0.05, without % or a comma, which makes a list."
    return ""


def _file_reference(field: str, text: str) -> dict[str, Any]:
    """FILE, FILE:COLUMN or FILE:A,B,C. Of labelled data, the column is that of the labels."""
    splits = [(text, ""), *((text[:at], text[at + 1 :]) for at, c in enumerate(text) if c == ":")]
    found = [(Path(name).expanduser(), column) for name, column in splits]
    if not (found := [each for each in found if each[0].is_file()]):
        raise click.ClickException(f"there is no file {text[:200]!r}")
    file, column = found[0]
    if not column:
        return {"dataset": file}
    if "," in column:
        return {"dataset": file, "columns": column.split(",")}
    return {"dataset": file, "label" if field in _LABELLED else "column": column}
