"""`genbound evaluate`, and the exit codes by which a command can gate a release."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from genbound.reports.quoting import printable
from genbound_service.cli import options, output

if TYPE_CHECKING:
    from genbound_service.cli.local import LocalRun

_file = click.Path(exists=True, dir_okay=False, path_type=Path)
# Each may be repeated, for a column for each class.
_COLUMN_LISTS = ("label", "prediction", "score", "baseline")


def _as_typed(field: str, typed: Mapping[str, str]) -> str:
    """The option that a field came from: `claims.0.class` is `--require '…' class`."""
    for name, option in typed.items():
        if field == name or field.startswith(f"{name}."):
            return option + field.removeprefix(name).replace(".", " ")
    return field


def run_as_typed(
    name: str, fields: Mapping[str, Any], reading: tuple[str, ...], typed: Mapping[str, str]
) -> "LocalRun":
    """Runs an experiment here. A refusal names the options that `typed` gives for the fields."""
    from genbound.errors import InvalidInput
    from genbound_service.cli.local import LocalRun

    try:
        return LocalRun(name, fields, options.pairs(reading))
    except InvalidInput as error:
        faults = (f"{_as_typed(each.field, typed)}: {each.message}" for each in error.faults)
        raise click.ClickException(printable("; ".join(faults))) from None


def exit_by_bound(bound: Mapping[str, Any], target: float | None) -> None:
    """Only a certificate can meet a target: an estimate cannot."""
    if bound["value"] is None:
        sys.exit(output.NO_ANSWER)
    if target is None:
        return
    side = "at most" if bound["direction"] == "upper" else "at least"
    meets = bound["value"] <= target if side == "at most" else bound["value"] >= target
    if not (meets and bound["status"] == "certified"):
        click.echo(f"Not passed: {side} {target} is not certified.", err=True)
        sys.exit(output.NOT_PASSED)
    click.echo(f"Passed: {side} {target} is certified.", err=True)


def exit_by_result(result: Mapping[str, Any], target: float | None) -> None:
    """Exits with a status other than 0 if the result keeps a gate shut."""
    if result.get("passed") is False:
        sys.exit(output.NOT_PASSED)
    if "threshold" in result and result["threshold"] is None:
        sys.exit(output.NO_ANSWER)
    if target is not None:
        if not (certificate := result.get("certificate")):
            raise click.ClickException("--target needs a result that has a `certificate`")
        exit_by_bound(certificate, target)


def _checked_claims(texts: tuple[str, ...]) -> list[str]:
    from genbound.errors import InvalidInput
    from genbound.evaluation.evaluate.claims import parse_claim

    try:
        for text in texts:
            parse_claim(text)
    except InvalidInput as error:
        raise click.UsageError(f"{error.faults[0].message}. Put it in single quotes") from None
    return list(texts)


def chosen_rows(where: tuple[str, ...]) -> dict[str, str] | None:
    """The request's `where`, from each --where COLUMN=VALUE."""
    chosen = {column: value for column, _, value in (each.partition("=") for each in where)}
    if len(chosen) < len(where) or not all("=" in each for each in where):
        raise click.UsageError("write --where COLUMN=VALUE, once for each column")
    return chosen or None


@click.command()
@click.argument("file", type=_file)
@click.argument("assignments", nargs=-1, metavar="[FIELD=VALUE]...")
@click.option("--require", multiple=True, metavar="CLAIM", help="What must hold. Repeat it.")
@click.option(
    "--label",
    multiple=True,
    help="The column of true classes or values. For several labels a row, repeat it.",
)
@click.option(
    "--prediction",
    multiple=True,
    help="The column of predictions. Repeat it for a column for each class.",
)
@click.option("--score", multiple=True, help="The column of scores, higher for the positive label.")
@click.option("--positive-label", help="The class that the score is about.")
@click.option("--threshold", type=float, help="Predict the positive label from this score up.")
@click.option("--grade", help="The column of grades, in which higher is better.")
@click.option("--grade-bound", type=float, help="The most that a grade can be.")
@click.option("--judge", help="The column of a judge's grades, if only some rows have a --grade.")
@click.option("--loss", help="The column of losses, in which lower is better.")
@click.option("--loss-bound", type=float, help="The most that a loss can ever be.")
@click.option(
    "--unanswered", type=click.Choice(["worst"]), help="Count rows without an answer as wrong."
)
@click.option("--baseline", multiple=True, help="The column of another model's answers.")
@click.option("--baseline-judge", help="The column of the judge's grades for the baseline.")
@click.option("--group", help="The column to break the metrics down by.")
@click.option("--cluster", help="The column that marks rows that are not independent.")
@click.option(
    "--per", type=click.Choice(["cluster", "row"]), help="With --cluster: what counts once."
)
@click.option("--largest-cluster", type=int, help="The most rows that a cluster can ever have.")
@click.option("--where", multiple=True, metavar="COLUMN=VALUE", help="Score only these rows.")
@click.option("--growing", is_flag=True, help="The table will be evaluated again as it grows.")
@click.option(
    "--prevalence",
    type=options.value_of,
    metavar="SHARE",
    help="The positive class's real share, or a range such as 0.01,0.03.",
)
@click.option(
    "--delta", type=float, help="The chance that a verdict may be wrong.  [default: 0.05]"
)
@click.option("--candidates", type=int, help="How many models were tried on these rows.")
@click.option("--join", type=_file, help="A second file, whose rows are matched by --on.")
@click.option("--on", help="The column of ids that both files have.")
@click.option("--join-on", help="The second file's column of ids, if it has another name.")
@click.option("--by-position", is_flag=True, help="Match the two files' rows by their order.")
@options.reading
@options.report
@click.option("--junit", type=options.file_path, help="Also write JUnit XML, for a CI system.")
@click.option("--markdown", type=options.file_path, help="Also write Markdown, for a pull request.")
@options.force
@options.as_json
def evaluate(
    file: Path,
    assignments: tuple[str, ...],
    require: tuple[str, ...],
    reading: tuple[str, ...],
    force: bool,
    as_json: bool,
    **named: Any,
) -> None:
    """Certify a model's metrics from a table of held-out rows, or a log. Needs no service.

    Exits with 0 only if every claim holds, and with 4 if one fails or is undecided.
    `genbound describe evaluate` lists the metrics and the other fields.

    \b
    genbound evaluate test.csv --label truth --prediction guess \\
      --require 'recall[fraud] >= 0.9' --require 'error in eu <= 5%' --report report.html
    genbound evaluate log.eval --require 'accuracy >= 0.8'
    """
    paths = {form: path for form in ("report", "junit", "markdown") if (path := named.pop(form))}
    inputs = {path.resolve() for path in (file, named["join"]) if path}
    if len({path.resolve() for path in paths.values()} - inputs) < len(paths):
        raise click.UsageError("give the table and each file to write its own name")
    for path in paths.values():
        output.check_free(path, force)
    joining = {name: named.pop(name) for name in ("join", "on", "join_on", "by_position")}
    typed = {name: f"--{name.replace('_', '-')}" for name in named}
    typed |= {f"table.{name}": f"--{name.replace('_', '-')}" for name in joining}
    typed |= {f"claims.{place}": f"--require {text!r}" for place, text in enumerate(require)}
    named |= {n: named[n][0] if len(named[n]) == 1 else list(named[n]) for n in _COLUMN_LISTS}
    named["table"] = {"dataset": file} | {name: value for name, value in joining.items() if value}
    named |= {"claims": _checked_claims(require), "where": chosen_rows(named["where"])}
    given = {
        n: value for n, value in named.items() if value not in (None, []) and value is not False
    }
    if twice := given.keys() & options.pairs(assignments).keys():
        raise click.UsageError(f"{twice.pop()} is given twice")
    run = run_as_typed(
        "evaluate", options.fields(assignments, None, given, "evaluate"), reading, typed
    )
    forms = {"report": run.report, "junit": run.result.junit, "markdown": run.result.markdown}
    for form, path in paths.items():
        output.save(path, forms[form]().encode(), force)
    # Last, since a closed pipe ends the command.
    output.show(answer := run.answer(whole=as_json), as_json, "evaluate")
    exit_by_result(answer, None)
