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

# Where a command keeps what was typed, and for which experiment, to advise on a refusal.
_TYPED, _EXPERIMENT = "genbound.typed", "genbound.experiment"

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
    experiment: str | None = None,
) -> dict[str, Any]:
    """The example, then the file, then the assignments. A dot in a name goes one level in.

    The fields of an `experiment` may name files, and their columns.
    """
    try:
        found = example | (json.load(file) if file else {})
    except (ValueError, TypeError) as error:
        raise click.UsageError(f"--request is not a JSON object: {error}") from None
    typed = pairs(assignments)
    click.get_current_context().meta.update({_TYPED: typed, _EXPERIMENT: experiment})
    for path, text in sorted(typed.items(), key=lambda pair: pair[0].count(".")):
        *parents, name = path.split(".")
        place = found
        for parent in parents:
            place[parent] = dict(place[parent]) if isinstance(place.get(parent), dict) else {}
            place = place[parent]
        place[name] = _value_in(experiment, path, text) if experiment else value_of(text)
    return found


def _value_in(experiment: str, path: str, text: str) -> Any:
    """As `value_of`, but @FILE is a file, and a name stays text even if it looks like a number."""
    from genbound.data.data_field import SOURCE_FIELDS
    from genbound.data.datasets import Dataset
    from genbound.data.needs import needs_of, parts_of_type
    from genbound.data.references import ArrayReference, TableReference
    from genbound.operations.catalogue import find_experiment

    request: Any = find_experiment(experiment).request
    kinds, (field, *_), name = needs_of(request).kinds, path.split("."), path.rpartition(".")[2]
    in_reference = field != path and field in kinds
    references = ArrayReference.model_fields | TableReference.model_fields
    info: Any = references.get(name) if in_reference else request.model_fields.get(path)
    parts = parts_of_type(info) if info else []
    if text.startswith("@") and in_reference and name in SOURCE_FIELDS:
        files = [_file_reference(each, "column")["dataset"] for each in text[1:].split(",@")]
        return files if list in parts else files[0]
    if text.startswith("@"):
        return _file_reference(text[1:], "label" if kinds.get(path) is Dataset else "column")
    is_name = str in parts and (in_reference or "column_of" in (info.json_schema_extra or ()))
    if not is_name or text == "null" or (list in parts and text.startswith("[")):
        return value_of(text)
    is_list = list in parts and (in_reference or "," in text)
    return [each.strip() for each in text.split(",")] if is_list else text


def advice(context: click.Context, refused: Iterable[str]) -> str:
    """How to write a refused field that is about a file, or was typed as 10,000 or 0,05 or 5%."""
    for field in refused:
        if _is_read_option(field, context):
            return f". Write it as --read {field}=VALUE."
        if re.fullmatch(r"[\d.]+(%|(,[\d.]+)+)", context.meta.get(_TYPED, {}).get(field, "")):
            return ". Write a number as 10000 or 0.05, without % or a comma, which makes a list."
    return ""


def _is_read_option(field: str, context: click.Context) -> bool:
    if not (experiment := context.meta.get(_EXPERIMENT)):
        return False
    from genbound.files import ReadOptions
    from genbound.operations.catalogue import find_experiment

    own = find_experiment(experiment).request.model_fields
    return field in ReadOptions.model_fields and field not in own


def _file_reference(text: str, option: str) -> dict[str, Any]:
    """FILE, FILE:COLUMN or FILE:A,B,C. A lone column is given as the reference's `option`."""
    splits = [(text, ""), *((text[:at], text[at + 1 :]) for at, c in enumerate(text) if c == ":")]
    found = [(Path(name).expanduser(), column) for name, column in splits]
    if not (found := [each for each in found if each[0].is_file()]):
        raise click.ClickException(f"there is no file {text[:200]!r}")
    file, column = found[0]
    if not column:
        return {"dataset": file}
    if "," in column:
        return {"dataset": file, "columns": column.split(",")}
    return {"dataset": file, option: column}
