"""Rewrites the generated files: `python -m scripts.generate`. A test fails when one is stale."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from pathlib import Path

from genbound.operations.catalogue import Family, describe, find_experiment, in_order
from genbound.papers.reproduce.reproduction import PAPERS
from genbound.reports.reference import field_rows
from genbound_service.app import create_app
from genbound_service.specification import openapi_document
from genbound_workers.settings import Settings, WorkerSettings
from scripts.stubs import experiments_stub

ROOT = Path(__file__).parents[1]
_NOTICE = "<!-- Written by `python -m scripts.generate` from the declarations. -->"


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join("| " + " | ".join(c.replace("|", "\\|") for c in row) + " |" for row in lines)


def _operations(family: Family) -> Iterator[str]:
    entries = [describe(family, each.name) for each in in_order(family)]
    yield f"# Reference: {family}"
    yield (
        f"`POST /v1/{family}/{{name}}` takes these fields. `genbound describe NAME` and "
        f"`GET /v1/{family}` give the same, with an example."
    )
    yield _table(
        ["Subject", "Name", "What it gives"],
        ([e.topic_title, f"[`{e.name}`](#{e.name})", e.title] for e in entries),
    )
    for entry in entries:
        yield f"## {entry.name}"
        yield entry.statement
        yield "\n".join(f"- {line}" for line in [*entry.assumptions, f"Source: {entry.source}."])
        rows = ([f"`{row.name}`", *row[1:]] for row in field_rows(entry.request_schema))
        yield _table(["Field", "Type", "Default", "Meaning"], rows)
        if family == "experiments":
            schema = find_experiment(entry.name).result.model_json_schema(mode="serialization")
            rows = ([f"`{row.name}`", row.kind, row.description] for row in field_rows(schema))
            yield _table(["Result", "Type", "Meaning"], rows)


def _settings() -> Iterator[str]:
    shared = {setting.name for setting in fields(WorkerSettings)}
    yield "# Reference: settings"
    yield (
        "Each is an option of `genbound serve`, such as `--max-json-bytes`, and a variable, such "
        "as `GENBOUND_MAX_JSON_BYTES`. `GENBOUND_API_KEYS` is only a variable: see "
        "[Operations](../operations.md#access)."
    )
    yield _table(
        ["Setting", "Default", "Meaning", "Also of `genbound worker`"],
        (
            [
                f"`{setting.name}`",
                "the cores" if setting.name == "workers" else f"{setting.default}",
                setting.metadata["help"],
                "yes" * (setting.name in shared),
            ]
            for setting in fields(Settings)
        ),
    )


def _claims() -> Iterator[str]:
    yield "# Reference: the papers' claims"
    yield (
        "The requests behind [`genbound reproduce`](../theorems.md). `--only NAME` runs one "
        "claim's, and judges it. `--save .` keeps the USPS and MNIST files that some of them read."
    )
    for claim in (claim for paper in PAPERS for claim in paper.claims):
        yield f"## {claim.name}"
        yield f"{claim.place}: {claim.statement}"
        yield "\n".join(["```text", *claim.commands.values(), "```"])


def generated() -> dict[Path, bytes]:
    pages = {family: _operations(family) for family in ("bounds", "experiments")}
    interfaces = {
        ROOT / "openapi" / "openapi.json": openapi_document(create_app()),
        ROOT / "genbound" / "experiments.pyi": experiments_stub().encode(),
    }
    return interfaces | {
        ROOT / "docs" / "reference" / f"{name}.md": "\n\n".join([_NOTICE, *parts]).encode() + b"\n"
        for name, parts in (pages | {"settings": _settings(), "claims": _claims()}).items()
    }


if __name__ == "__main__":
    for path, content in generated().items():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
