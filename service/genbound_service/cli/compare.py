"""`genbound compare`, which ranks models from their logs or from a table of grades."""

from pathlib import Path
from typing import Any

import click

from genbound_service.cli import gate, options, output


@click.command()
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option("--model", help="The column of the models' names.")
@click.option("--item", help="The column of the questions' ids.")
@click.option("--grade", help="The column of grades, in which higher is better.")
@click.option(
    "--models",
    multiple=True,
    metavar="COLUMNS",
    help="In a wide table, each model's column of grades. Repeat it, or use commas.",
)
@click.option("--grade-bound", type=float, help="The most that a grade can be.")
@click.option(
    "--unanswered",
    type=click.Choice(["worst", "common"]),
    help="Count a missing grade as 0, or keep only the items that every model has.",
)
@click.option("--cluster", help="The column that marks items that are not independent.")
@click.option(
    "--per", type=click.Choice(["cluster", "row"]), help="With --cluster: what counts once."
)
@click.option("--largest-cluster", type=int, help="The most items that a cluster can ever have.")
@click.option(
    "--independent-rows", is_flag=True, help="The items are independent, whatever a column shows."
)
@click.option("--where", multiple=True, metavar="COLUMN=VALUE", help="Use only these rows.")
@click.option("--growing", is_flag=True, help="The models will be compared again on more items.")
@click.option(
    "--delta", type=float, help="The chance that anything certified is wrong.  [default: 0.05]"
)
@options.reading
@options.report
@click.option("--plot", type=options.file_path, help="Also draw the leaderboard, as .svg or .png.")
@options.force
@options.as_json
def compare(
    files: tuple[Path, ...],
    reading: tuple[str, ...],
    report: Path | None,
    plot: Path | None,
    force: bool,
    as_json: bool,
    **named: Any,
) -> None:
    """Rank models that were graded on the same items, from logs or a table. Needs no service.

    \b
    genbound compare a.eval b.eval c.eval --report ranking.html
    genbound compare grades.csv --model name --item question --grade correct
    genbound compare wide.csv --models small,medium,large
    """
    from genbound import plotting

    written = [path for path in (report, plot) if path]
    if len({path.resolve() for path in [*files, *written]}) < len(files) + len(written):
        raise click.UsageError("name each file once, whether it is read or written")
    for path in written:
        output.check_free(path, force)
    format: Any = output.format_of(plot, ["svg", "png"]) if plot else ""
    typed = {name: f"--{name.replace('_', '-')}" for name in named}
    models = named["models"]
    named["models"] = models[0].split(",") if len(models) == 1 else list(models) or None
    named["where"] = gate.chosen_rows(named["where"])
    named["table"] = {"dataset": files[0]} | ({"stack": list(files[1:])} if files[1:] else {})
    given = {name: value for name, value in named.items() if value is not None}
    run = gate.run_as_typed("compare", given, reading, typed)
    output.show(run.answer(whole=as_json), as_json, "compare")
    if report:
        output.save(report, run.report().encode(), force)
    if plot:
        output.save(plot, plotting.render(run.result.plots()["leaderboard"], format), force)
