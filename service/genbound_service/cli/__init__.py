"""The `genbound` command. Each subcommand imports what it needs, so that `--help` is quick."""

import atexit
import gc
import io
import sys
from typing import Any

import click

from genbound.reports.quoting import printable
from genbound_service.cli import (
    bounds,
    catalogue,
    compare,
    datasets,
    demo,
    gate,
    jobs,
    options,
    reproduce,
    serving,
)


class _Commands(click.Group):
    """The group of commands, which prints their errors as messages rather than tracebacks."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as error:
            from genbound.errors import GenboundError

            if not isinstance(error, GenboundError | OSError):
                raise
            faults = error.faults if isinstance(error, GenboundError) else []
            advice = options.advice(ctx, (each.field for each in faults))
            raise click.ClickException(printable(f"{error}{advice}")) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="genbound")
def main() -> None:
    """Generalization bounds, memorization audits and stable sparse coding.

    Start with `genbound evaluate --help` or `genbound demo`.

    Exit codes: 0 done, 1 refused or failed, 2 misused, 3 no bound, 4 a claim or target not met.
    """
    # A pipe on Windows has a legacy encoding, which lacks signs such as ≥.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if click.get_current_context().invoked_subcommand not in ("serve", "worker"):
        # A short command spends a quarter of its time looking for garbage among its imports.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)


for module in (serving, demo, gate, compare, catalogue, bounds, jobs, datasets, reproduce):
    for command in vars(module).values():
        if isinstance(command, click.Command):
            main.add_command(command)
