"""What the commands print and write."""

import json
import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from genbound.reports.quoting import printable

if TYPE_CHECKING:
    from pydantic import BaseModel

    from genbound.reports.display import Grid

# The command worked, but there is no figure to use: no bound applies, or no n reaches the target.
NO_ANSWER = 3
# A gate stays shut: a claim fails or is undecided, or a bound misses its target.
NOT_PASSED = 4

_MAX_ROWS = 20


def _wrapped(text: str, indent: int = 0) -> str:
    width = max(min(shutil.get_terminal_size().columns, 110) - indent, 40)
    lines = textwrap.wrap(printable(text), width, break_long_words=False, break_on_hyphens=False)
    return ("\n" + " " * indent).join(lines)


def paragraph(text: str, bold: bool = False) -> None:
    """Print text, wrapped to the terminal's width."""
    click.secho(_wrapped(text), bold=bold)


def table(rows: Iterable[Sequence[str]]) -> None:
    """The last column wraps."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)][:-1]
    for *cells, last in rows:
        start = "".join(map(str.ljust, cells, widths))
        click.echo((start + _wrapped(last, len(start))).rstrip())


def dump(model: "BaseModel") -> dict[str, Any]:
    """A model as JSON values."""
    return model.model_dump(mode="json", by_alias=True)


def print_json(answer: Any) -> None:
    """Print JSON for a script to read."""
    click.echo(json.dumps(answer, indent=2))


def show(answer: Mapping[str, Any], as_json: bool, experiment: str | None = None) -> None:
    """Print an answer. The result of an `experiment` has its figures rounded as their types say."""
    try:
        print_json(answer) if as_json else _show_text(answer, experiment)
    except BrokenPipeError:
        # A reader such as `head` has seen enough. The report and the exit code are still due.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _show_text(answer: Mapping[str, Any], experiment: str | None) -> None:
    from genbound.operations.catalogue import find_experiment, names
    from genbound.reports.display import bound_details, lay_out, standing

    is_known = experiment in names("experiments")
    layout = lay_out(answer, find_experiment(experiment).result if is_known else None)
    if layout.summary:
        for place, line in enumerate(layout.summary.split("\n")):
            paragraph(line, bold=place == 0)
        click.echo()
    for grid in layout.grids:
        _show_grid(grid)
    rows = list(layout.figures.items())
    for name, bound in layout.bounds.items():
        rows += [(name, bound["summary"])] if name else bound_details(bound).items()
    for each in layout.conditions:
        rows.append((standing(each), f"{each['statement']} {each['cure'] or ''}".strip()))
    table(rows)


def _show_grid(grid: "Grid") -> None:
    shown = grid.rows[:_MAX_ROWS]
    paragraph(grid.title, bold=True)
    table([grid.header, *shown])
    if more := len(grid.rows) + grid.omitted - len(shown):
        click.echo(f"… and {more:,} more; --json prints them all")
    click.echo()


def format_of(path: Path, formats: Sequence[str]) -> str:
    """The format that a file's name asks for, which must be one of these."""
    if (format := path.suffix.lower().removeprefix(".")) not in formats:
        raise click.UsageError(f"end the file's name in one of: .{', .'.join(formats)}")
    return format


def check_free(path: Path | None, force: bool) -> None:
    """Refuse to go on if the file exists, before any work is spent on it."""
    if path and path.exists() and not force:
        raise click.ClickException(f"{path} exists; give another name, or --force")


def save(path: Path, content: bytes, force: bool) -> None:
    """Write a file, and say so."""
    check_free(path, force)
    with path.open("wb" if force else "xb") as file:
        file.write(content)
    click.echo(f"Wrote {path}", err=True)
