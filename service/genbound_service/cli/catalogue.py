"""`genbound list` and `genbound describe`."""

import json
import textwrap
from itertools import groupby
from typing import TYPE_CHECKING

import click

from genbound_service.cli import options, output

if TYPE_CHECKING:
    from genbound.operations.catalogue import Family
    from genbound.operations.resources import CatalogueEntry

_FAMILIES: "list[Family]" = ["bounds", "experiments"]


def _entries(url: str | None, family: "Family", only: str | None = None) -> "list[CatalogueEntry]":
    from genbound.operations.catalogue import describe, in_order, names

    if url:
        return [
            each for each in options.connect(url).catalogue(family) if only in (None, each.name)
        ]
    if only:
        return [describe(family, only)] if only in names(family) else []
    return [describe(family, each.name) for each in in_order(family)]


@click.command("list")
@click.argument("family", required=False, type=click.Choice(_FAMILIES))
@options.url
@options.as_json
def list_operations(family: "Family | None", url: str | None, as_json: bool) -> None:
    """List the experiments and the bounds, by subject."""
    found = {each: _entries(url, each) for each in ([family] if family else _FAMILIES)}
    if as_json:
        output.print_json(
            {name: list(map(output.dump, entries)) for name, entries in found.items()}
        )
        return
    # Within a subject the experiments come first, since they work on the user's own data.
    commands = [("run", each) for each in found.get("experiments", [])]
    commands += [("bound", each) for each in found.get("bounds", [])]
    commands.sort(key=lambda pair: pair[1].topic_rank)
    for title, listed in groupby(commands, lambda pair: pair[1].topic_title):
        output.paragraph(title, bold=True)
        output.table((f"  {command} {entry.name}", entry.title) for command, entry in listed)


@click.command()
@click.argument("name")
@options.url
@options.as_json
def describe(name: str, url: str | None, as_json: bool) -> None:
    """Show an operation's statement, assumptions, fields and example."""
    from genbound.reports.reference import field_rows

    found = [(family, entry) for family in _FAMILIES for entry in _entries(url, family, name)]
    if not found:
        raise click.ClickException("no operation has that name; `genbound list` shows them")
    family, entry = found[0]
    if as_json:
        output.print_json(output.dump(entry))
        return
    output.paragraph(f"{entry.name}: {entry.title}", bold=True)
    assumptions = (f"Assumes: {each}" for each in entry.assumptions)
    for text in (entry.statement, *assumptions, f"Source: {entry.source}"):
        output.paragraph(text)
    click.echo()
    output.table(
        (row.name, f"({row.kind}; {row.default}) {row.description}")
        for row in field_rows(entry.request_schema)
    )
    example = json.dumps(entry.example, ensure_ascii=False)
    click.echo(f"\nExample: {textwrap.shorten(example, 300, placeholder=' …')}")
    click.echo(f"Try it:  genbound {'bound' if family == 'bounds' else 'run'} {name} --example")
