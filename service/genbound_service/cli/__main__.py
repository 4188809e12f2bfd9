"""Runs the command as `python -m genbound_service.cli`."""

from genbound_service.cli import main

main(prog_name="genbound")
