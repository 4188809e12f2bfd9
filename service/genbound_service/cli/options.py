"""What the commands share: where the service is, and how a request's fields are typed."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from genbound import Client

CommandT = TypeVar("CommandT", bound=Callable[..., Any])

url = click.option(
    "--url",
    envvar="GENBOUND_URL",
    show_envvar=True,
    help="The service's address. Its key is read from GENBOUND_API_KEY.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
force = click.option("--force", is_flag=True, help="Replace a file that exists.")
file_path = click.Path(dir_okay=False, path_type=Path)


def request(command: CommandT) -> CommandT:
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
    read: Callable[[str], Any] = value_of,
) -> dict[str, Any]:
    """The example, then the file, then the assignments. A dot in a name goes one level in."""
    try:
        found = example | (json.load(file) if file else {})
    except (ValueError, TypeError) as error:
        raise click.UsageError(f"--request is not a JSON object: {error}") from None
    for path, text in pairs(assignments).items():
        *parents, name = path.split(".")
        place = found
        for parent in parents:
            place[parent] = dict(place[parent]) if isinstance(place.get(parent), dict) else {}
            place = place[parent]
        # An id may look like a number.
        place[name] = text if name in ("dataset", "array") else read(text)
    return found
