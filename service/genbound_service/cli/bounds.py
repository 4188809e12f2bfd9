"""`genbound bound`, `sweep` and `solve`. They compute here, unless a service is named."""

import sys
from pathlib import Path
from typing import IO, Any

import click

from genbound_service.cli import gate, options, output


def _example(name: str, wanted: bool) -> dict[str, Any]:
    from genbound.operations.catalogue import find_bound

    return dict(find_bound(name).example) if wanted else {}


@click.command()
@options.request
@options.target
@options.report
@options.force
@options.url
@options.as_json
def bound(
    name: str,
    assignments: tuple[str, ...],
    request: IO[bytes] | None,
    example: bool,
    target: float | None,
    report: Path | None,
    force: bool,
    url: str | None,
    as_json: bool,
) -> None:
    """Compute a bound. Exits with 3 if it does not apply, and 4 if it misses --target.

    \b
    genbound bound test-set n=10000 errors=84 --target 0.02
    """
    import genbound

    fields = options.fields(assignments, request, _example(name, example))
    found = (options.connect(url).bound if url else genbound.bound)(name, **fields)
    output.show(output.dump(found), as_json)
    if report:
        output.save(report, genbound.report(found).encode(), force)
    gate.exit_by_bound(output.dump(found), target)


def _axis(text: str) -> Any:
    if ":" not in text or text.startswith("{"):
        values = options.value_of(text)
        return values if isinstance(values, list | dict) else [values]
    numbers = text.removesuffix(":log").split(":")
    if len(numbers) not in (2, 3):
        raise click.UsageError("a span is START:STOP[:POINTS][:log]")
    span = dict(zip(["start", "stop", "points"], map(options.value_of, numbers), strict=False))
    return span | {"log": text.endswith(":log")}


@click.command()
@options.request
@click.option(
    "--over", multiple=True, required=True, help="FIELD=A,B,C or FIELD=START:STOP[:N][:log]"
)
@click.option("--plot", type=options.file_path, help="Also draw it, to an .svg or .png file.")
@options.force
@options.url
@options.as_json
def sweep(
    name: str,
    assignments: tuple[str, ...],
    request: IO[bytes] | None,
    example: bool,
    over: tuple[str, ...],
    plot: Path | None,
    force: bool,
    url: str | None,
    as_json: bool,
) -> None:
    """Compute a bound over a grid, and print it as CSV.

    \b
    genbound sweep cmi cmi=5 --over n=100:1e6:20:log --plot cmi.svg
    """
    import genbound
    from genbound.plotting import render

    fixed = options.fields(assignments, request, _example(name, example))
    grid = {field: _axis(text) for field, text in options.pairs(over).items()}
    table = (options.connect(url).sweep if url else genbound.sweep_bound)(name, grid, **fixed)
    if plot:
        if not (plots := table.plots()):
            raise click.UsageError("--plot needs a numeric field in --over")
        is_png = output.format_of(plot, ["svg", "png"]) == "png"
        output.save(plot, render(plots["value"], "png" if is_png else "svg"), force)
    if as_json:
        output.print_json(output.dump(table))
    else:
        click.echo(table.csv(), nl=False)


@click.command()
@options.request
@click.option("--target", type=float, required=True, help="The value that the bound must reach.")
@click.option("--field", help="The field to vary; by default n.")
@options.url
@options.as_json
def solve(
    name: str,
    assignments: tuple[str, ...],
    request: IO[bytes] | None,
    example: bool,
    target: float,
    field: str | None,
    url: str | None,
    as_json: bool,
) -> None:
    """Find the least n for a target. Exits with 3 if none reaches it.

    \b
    genbound solve test-set error_rate=0.005 --target 0.01
    """
    import genbound
    from genbound.numerics.elementwise import single_answer

    fixed = options.fields(assignments, request, _example(name, example))
    if fixed.keys() & {"name", "target", "field"}:
        raise click.UsageError("give --target and --field as options, not as fields")
    search = options.connect(url).solve if url else genbound.solve_bound
    with single_answer():
        solution = search(name, target, field, **fixed)
    output.show(output.dump(solution), as_json)
    sys.exit(0 if solution.reached else output.NO_ANSWER)
