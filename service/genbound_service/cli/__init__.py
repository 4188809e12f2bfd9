"""The `genbound` command. Each subcommand imports what it needs, so that `--help` is quick."""

from typing import Any

import click

from genbound_service.cli import serving


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as error:
            from genbound.errors import GenboundError

            if isinstance(error, GenboundError | OSError):
                raise click.ClickException(str(error)) from None
            raise


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="genbound")
def main() -> None:
    """Generalization bounds, memorization audits and stable sparse coding."""


main.add_command(serving.serve)
main.add_command(serving.worker)
