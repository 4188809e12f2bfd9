"""`genbound evaluate`, and the exit codes by which a command can gate a release."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from genbound_service.cli import options, output

_CLAIM = re.compile(
    r"\s*(?P<metric>\w+)\s*(\[(?P<detail>.*)\])?(\s+in\s+(?P<group>.+?))?"
    r"\s*(?P<side>>=|≥|<=|≤)\s*(?P<limit>[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)\s*(?P<percent>%?)\s*"
)
_file = click.Path(exists=True, dir_okay=False, path_type=Path)


def _claim(text: str) -> dict[str, Any]:
    from decimal import Decimal

    if not (parts := _CLAIM.fullmatch(text)):
        raise click.UsageError(
            f"{text[:100]!r} is not a claim; write METRIC[CLASS] in GROUP >= LIMIT, or with <=, "
            "inside single quotes. The class and the group may be left out"
        )
    limit = float(Decimal(parts["limit"]).scaleb(-2 if parts["percent"] else 0))
    claim = {"metric": parts["metric"].lower(), "group": parts["group"]}
    claim["at_least" if parts["side"] in (">=", "≥") else "at_most"] = limit
    if parts["detail"] is not None and "quantile" in parts["metric"]:
        claim["quantile"] = options.value_of(parts["detail"])
    else:
        claim["class"] = parts["detail"]
    return {name: value for name, value in claim.items() if value is not None}


def _as_typed(field: str, typed: Mapping[str, str]) -> str:
    """The option that a field came from: `claims.0.class` is `--require '…' class`."""
    for name, option in typed.items():
        if field == name or field.startswith(f"{name}."):
            return option + field.removeprefix(name).replace(".", " ")
    return field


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
    if result.get("passed") is False:
        sys.exit(output.NOT_PASSED)
    if "threshold" in result and result["threshold"] is None:
        sys.exit(output.NO_ANSWER)
    if target is not None:
        if not (certificate := result.get("certificate")):
            raise click.ClickException("--target needs a result that has a `certificate`")
        exit_by_bound(certificate, target)


@click.command()
@click.argument("file", type=_file)
@click.argument("assignments", nargs=-1, metavar="[FIELD=VALUE]...")
@click.option("--label", help="The column of true classes or values.")
@click.option(
    "--prediction",
    multiple=True,
    help="The column of predictions. Repeat it for a column of probabilities for each class.",
)
@click.option("--score", help="The column of scores, higher for the positive label.")
@click.option("--threshold", type=float, help="Predict the positive label from this score up.")
@click.option("--loss", help="The column of losses.")
@click.option("--baseline", help="The column of another model's predictions.")
@click.option("--group", help="The column to break the metrics down by.")
@click.option("--cluster", help="The column that marks rows that are not independent.")
@click.option("--positive-label", help="The class that the score is about.")
@click.option(
    "--delta", type=float, help="The chance that a verdict may be wrong.  [default: 0.05]"
)
@click.option("--candidates", type=int, help="How many models were tried on these rows.")
@click.option("--require", multiple=True, metavar="CLAIM", help="What must hold. Repeat it.")
@click.option("--join", type=_file, help="A second file, whose rows are matched by --on.")
@click.option("--on", help="The column of ids that both files have.")
@options.reading
@options.report
@options.force
@options.as_json
def evaluate(
    file: Path,
    assignments: tuple[str, ...],
    prediction: tuple[str, ...],
    require: tuple[str, ...],
    join: Path | None,
    on: str | None,
    reading: tuple[str, ...],
    report: Path | None,
    force: bool,
    as_json: bool,
    **named: Any,
) -> None:
    """Certify a model's metrics from a table of held-out rows. Needs no service.

    Exits with 0 only if every claim holds, and with 4 if one fails or is undecided.
    `genbound describe evaluate` lists the metrics and the other fields.

    \b
    genbound evaluate test.csv --label truth --prediction guess \\
      --require 'recall[fraud] >= 0.9' --require 'error in eu <= 5%' --report report.html
    """
    from genbound.errors import InvalidInput
    from genbound_service.cli.local import LocalRun

    output.check_free(report, force)
    named["table"] = {"dataset": file} | ({"join": join, "on": on} if join or on else {})
    named["prediction"] = prediction[0] if len(prediction) == 1 else list(prediction)
    named["claims"] = [_claim(text) for text in require]
    given = {name: value for name, value in named.items() if value not in (None, [])}
    if twice := given.keys() & options.pairs(assignments).keys():
        raise click.UsageError(f"{twice.pop()} is given twice")
    fields = options.fields(assignments, None, given)
    try:
        run = LocalRun("evaluate", fields, options.pairs(reading))
    except InvalidInput as error:
        typed = {name: f"--{name.replace('_', '-')}" for name in named.keys() - {"table", "claims"}}
        typed |= {f"claims.{i}": f"--require {text!r}" for i, text in enumerate(require)}
        faults = (f"{_as_typed(each.field, typed)}: {each.message}" for each in error.faults)
        raise click.ClickException(output.printable("; ".join(faults))) from None
    output.show(answer := run.answer(whole=as_json), as_json, "evaluate")
    if report:
        output.save(report, run.report().encode(), force)
    exit_by_result(answer, None)
