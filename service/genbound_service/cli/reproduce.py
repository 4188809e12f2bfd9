"""`genbound reproduce`."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import click

from genbound_service.cli import options, output

if TYPE_CHECKING:
    from genbound.papers.reproduce.claims import PaperClaim
    from genbound.papers.reproduce.reproduction import Finding


def _chosen(only: tuple[str, ...]) -> list["PaperClaim"]:
    from genbound.papers.reproduce.reproduction import CLAIMS

    names: set[str] = set()
    for wanted in (part.strip() for each in only for part in each.split(",")):
        if not (found := [name for name in CLAIMS if f"{name}-".startswith(f"{wanted}-")]):
            raise click.UsageError(
                f"no claim is named {wanted[:60]!r}; use cmi, sparse or one of: {', '.join(CLAIMS)}"
            )
        names.update(found)
    return [claim for name, claim in CLAIMS.items() if name in names or not only]


def _show(findings: list["Finding"], as_json: bool) -> None:
    from genbound.papers.reproduce.reproduction import summary

    if as_json:
        return output.print_json([each.as_json() for each in findings])
    output.table(
        (each.claim.name, each.claim.place, ". ".join(filter(None, [each.verdict, each.reason])))
        for each in findings
    )
    click.echo()
    return output.paragraph(summary(findings), bold=True)


@click.command()
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder with usps-train.npz and mnist-train.npz, each of `x` (an image a row) and `y`.",
)
@click.option(
    "--download/--no-download",
    default=True,
    help="Whether to fetch USPS and MNIST from OpenML, if there is no --data.  [default: download]",
)
@click.option(
    "--save",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the downloaded files in this folder, for --data and for the report's requests.",
)
@click.option("--only", multiple=True, metavar="CLAIM", help="A claim's name, or cmi or sparse.")
@click.option(
    "-o",
    "--output",
    "--report",
    "report",
    type=options.file_path,
    default="reproduction.html",
    show_default=True,
    help="Where to write the report.",
)
@options.force
@options.as_json
def reproduce(
    data: Path | None,
    download: bool,
    save: Path | None,
    only: tuple[str, ...],
    report: Path,
    force: bool,
    as_json: bool,
) -> None:
    """Run the claims of both papers, and write a report of which hold. Needs no service.

    It takes a few minutes. A claim is skipped if it needs USPS, MNIST or PyTorch and that is
    missing. Exits with 0 whatever the verdicts, and with 1 if a request was refused.

    \b
    genbound reproduce
    genbound reproduce --only cmi-theorem-6 --no-download -o theorem-6.html
    """
    from genbound.papers.reproduce import digits, reproduction

    claims = _chosen(only)
    files = reproduction.files_of(claims)
    if save and (data or not download):
        raise click.UsageError("--save keeps a download, and with these options there is none")
    for path in [report, *(save / file for file in files if save)]:
        output.check_free(path, force)
    if not report.parent.is_dir():
        raise click.ClickException(f"there is no folder {report.parent} for the report")
    with TemporaryDirectory() as temporary:
        folder, absent = Path(temporary), {}
        for file in files:
            if download and not data:
                click.echo(f"Fetching {digits.FILES[file].name} from OpenML", err=True)
            if reason := digits.provide(file, folder, data, download):
                absent[file] = reason
            elif save:
                save.mkdir(parents=True, exist_ok=True)
                output.save(save / file, (folder / file).read_bytes(), force)
        findings = reproduction.reproduce(claims, folder, absent, partial(click.echo, err=True))
        _show(findings, as_json)
        output.save(report, reproduction.html(findings, folder).encode(), force)
    if refused := [each.claim.name for each in findings if each.refused]:
        raise click.ClickException(f"a request was refused for: {', '.join(refused)}")
