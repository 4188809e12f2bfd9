"""Moving data to a service and back."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from genbound.reports.quoting import printable
from genbound_service.cli import options, output

if TYPE_CHECKING:
    from genbound.data.descriptions import DatasetInfo

_MAX_COLUMNS = 40


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("assignments", nargs=-1, metavar="[OPTION=VALUE]...")
@click.option("--label", help="The label column's name or position, or none.")
@options.url
@options.as_json
def upload(
    file: Path, assignments: tuple[str, ...], label: str | None, url: str | None, as_json: bool
) -> None:
    """Upload a table or an array, and show how it was read.

    \b
    genbound upload measurements.csv --label species drop=id
    """
    reading = ({} if label is None else {"label": label}) | options.pairs(assignments)
    info = options.connect(url).upload(file, **reading)
    answer = output.dump(info)
    if not as_json:
        arrays = {name: f"{each.shape} {each.dtype}" for name, each in info.arrays.items()}
        notes = " ".join(answer["reading"].pop("notes")) or None
        reading = answer["reading"] | {"columns": None, "notes": notes}
        answer = {"id": info.id, "rows": info.rows, "array": arrays or None, **reading}
    output.show(answer, as_json)
    if info.columns and not as_json:
        output.table(
            (each.name, each.type, f"{each.missing:,} missing" if each.missing else "")
            for each in info.columns[:_MAX_COLUMNS]
        )
        if len(info.columns) > _MAX_COLUMNS:
            click.echo(f"… and {len(info.columns) - _MAX_COLUMNS:,} more columns")


@click.command()
@options.url
@options.as_json
def datasets(url: str | None, as_json: bool) -> None:
    """List data sets."""
    found = options.connect(url).datasets()
    if as_json:
        output.print_json([output.dump(each) for each in found])
        return
    output.table((each.id, each.filename or "", _contents(each)) for each in found)


def _contents(info: "DatasetInfo") -> str:
    table = [f"{info.rows:,} rows × {len(info.columns):,} columns"] if info.columns else []
    return ", ".join([*table, *(f"{name} {each.shape}" for name, each in info.arrays.items())])


@click.command()
@click.argument("dataset")
@click.argument("array", required=False)
@click.option(
    "-o",
    "--output",
    "path",
    type=options.file_path,
    required=True,
    help="An .npy, .csv, .json or sparse .npz file; for a table, .csv or .feather.",
)
@options.force
@options.url
def download(dataset: str, array: str | None, path: Path, force: bool, url: str | None) -> None:
    """Save a result's table, or an ARRAY of a data set or a result (by default `x`)."""
    client = options.connect(url)
    if array is None and "x" not in (info := client.dataset(dataset)).arrays and info.columns:
        content = client.export_table(dataset, output.format_of(path, ["csv", "feather"]))
    else:
        format = output.format_of(path, ["npy", "csv", "json", "npz"])
        content = client.export(dataset, array or "x", format)
    output.save(path, content, force)


@click.command()
@click.argument("kind", type=click.Choice(["job", "dataset"]))
@click.argument("id")
@options.url
def delete(kind: str, id: str, url: str | None) -> None:
    """Delete a job with its result, or a data set."""
    client = options.connect(url)
    remove = client.delete if kind == "job" else client.delete_dataset
    remove(id)
    click.echo(f"Deleted {printable(id)}", err=True)
