"""Running experiments on a service, and looking after their jobs."""

import sys
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING

import click

from genbound.reports.quoting import printable
from genbound_service.cli import gate, options, output

if TYPE_CHECKING:
    from genbound import Client
    from genbound.operations.resources import AnyJob, JobOutline, State

_STATES = ["queued", "running", "succeeded", "failed", "cancelled"]


def _state(job: "JobOutline") -> str:
    if job.state == "running":
        return f"running {job.progress:.0%}"
    return f"{job.state} (cached)" if job.cached else job.state


def _show_job(client: "Client", job: "AnyJob", wait: bool, as_json: bool) -> "AnyJob":
    try:
        job = client.wait(job) if wait else job
    except KeyboardInterrupt:
        click.echo(f"\nThe job goes on. To stop it: genbound cancel {job.id}", err=True)
        sys.exit(130)
    outline = {"job": job.id, "state": _state(job), "plots": job.plots}
    output.show(
        output.dump(job) if as_json else (job.result or {}) | outline, as_json, job.experiment
    )
    if job.state in ("failed", "cancelled"):
        cause = job.error.detail if job.error else "it was cancelled"
        raise click.ClickException(printable(f"the job has no result: {cause}"))
    return job


@click.command()
@options.request
@click.option("--local", is_flag=True, help="Compute in this process, with no service.")
@click.option("--wait/--no-wait", default=True, help="Whether to wait for the result.")
@click.option(
    "--save",
    type=click.Path(file_okay=False, path_type=Path),
    help="With --local: a folder for the result's arrays and models.",
)
@options.reading
@options.target
@options.report
@options.force
@options.url
@options.as_json
def run(
    name: str,
    assignments: tuple[str, ...],
    request: IO[bytes] | None,
    example: bool,
    local: bool,
    wait: bool,
    save: Path | None,
    reading: tuple[str, ...],
    target: float | None,
    report: Path | None,
    force: bool,
    url: str | None,
    as_json: bool,
) -> None:
    """Run an experiment. FIELD=@FILE reads a file, and @FILE:COLUMN picks a column.

    Exits with 4 if a claim does not hold, or the certificate misses --target.

    \b
    genbound run certify --local predictions=@test.csv:guess labels=@test.csv:truth --target 0.05
    genbound run sparse-train train=@train.csv:species train.drop=id
    genbound run sparse-train train.dataset=digits positive_label=4 atoms=32
    genbound run sparse-encode samples=@x.npy dictionary=@atoms.npy l1=0.1
    """
    from genbound.errors import Unavailable
    from genbound.operations.catalogue import find_experiment

    if save and not local:
        raise click.UsageError("--save needs --local; or use `download`")
    if not wait and (local or report or target is not None):
        raise click.UsageError("--no-wait gives no result for --local, --report or --target")
    output.check_free(report, force)
    start = dict(find_experiment(name).example) if example else {}
    fields = options.fields(assignments, request, start, name)
    if local:
        from genbound_service.cli.local import LocalRun

        here = LocalRun(name, fields, options.pairs(reading))
        result, write_report = here.answer(whole=as_json), here.report
        as_job = {"experiment": name, "state": "succeeded", "result": result}
        output.show(as_job if as_json else result, as_json, name)
        if save:
            here.save_arrays(save, force)
    else:
        try:
            client = options.connect(url)
        except Unavailable as error:
            raise click.ClickException(f"{error}. With --local, no service is needed.") from None
        client.read_options = options.pairs(reading)
        job = _show_job(client, client.submit(name, **fields), wait, as_json)
        result, write_report = job.result or {}, partial(client.report, job)
    if report:
        output.save(report, write_report().encode(), force)
    gate.exit_by_result(result, target)


@click.command()
@click.argument("id")
@click.option("--wait", is_flag=True, help="Wait until it has ended.")
@options.url
@options.as_json
def job(id: str, wait: bool, url: str | None, as_json: bool) -> None:
    """Show a job and its result. Exits with 1 if it failed or was cancelled."""
    client = options.connect(url)
    _show_job(client, client.job(id), wait, as_json)


@click.command()
@click.option("--state", type=click.Choice(_STATES))
@click.option("--experiment")
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True)
@options.url
@options.as_json
def jobs(
    state: "State | None", experiment: str | None, limit: int, url: str | None, as_json: bool
) -> None:
    """List jobs, newest first."""
    found = options.connect(url).jobs(state, experiment, limit)
    if as_json:
        output.print_json([output.dump(each) for each in found])
    elif not found:
        click.echo("No jobs.")
    else:
        output.table(
            (
                each.id,
                each.experiment,
                _state(each),
                f"{each.created_at.astimezone():%Y-%m-%d %H:%M:%S}",
            )
            for each in found
        )


@click.command()
@click.argument("id")
@options.url
@options.as_json
def cancel(id: str, url: str | None, as_json: bool) -> None:
    """Stop a job. Exits with 1 if it had already succeeded or failed."""
    ended = options.connect(url).cancel(id)
    output.show(output.dump(ended) if as_json else {"job": id, "state": ended.state}, as_json)
    if ended.state != "cancelled":
        raise click.ClickException(f"the job had already {ended.state}")


@click.command()
@click.argument("id")
@click.argument("name", required=False)
@click.option("-o", "--output", "path", type=options.file_path, help="An .svg or .png file.")
@options.force
@options.url
def plot(id: str, name: str | None, path: Path | None, force: bool, url: str | None) -> None:
    """Save a job's plot NAME. Without a name: all of them, or with -o the first."""
    client = options.connect(url)
    names = [name] if name else client.job(id).plots
    if not names:
        raise click.ClickException("the job has no plots")
    for each in names[:1] if path else names:
        target = path or Path(Path(f"{each}.svg").name)
        output.save(target, client.plot(id, each, output.format_of(target, ["svg", "png"])), force)


@click.command()
@click.argument("id")
@click.option(
    "-o", "--output", "path", type=options.file_path, required=True, help="An .html file."
)
@options.force
@options.url
def report(id: str, path: Path, force: bool, url: str | None) -> None:
    """Save a job's report: one HTML file with its verdict, plots, assumptions and inputs."""
    output.save(path, options.connect(url).report(id).encode(), force)
