import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from scripts.generate import ROOT, generated

pytestmark = pytest.mark.slow
PROGRAMS = Path(sys.executable).parent


def run(*arguments, folder):
    variables = os.environ | {"PATH": f"{PROGRAMS}:{os.environ['PATH']}", "no_proxy": "127.0.0.1"}
    ended = subprocess.run(arguments, cwd=folder, env=variables, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout + ended.stderr


def test_the_generated_files_are_current(embedded):
    stale = [path.name for path, content in generated().items() if path.read_bytes() != content]
    assert not stale, "run `python -m scripts.generate`"
    assert (
        embedded.http.get("/openapi.json").content == (ROOT / "openapi/openapi.json").read_bytes()
    )


def test_every_route_has_an_id_examples_and_problem_schemas(embedded):
    paths = embedded.http.get("/openapi.json").json()["paths"]
    routes = [route for methods in paths.values() for route in methods.values()]
    assert len({route["operationId"] for route in routes}) == len(routes)
    for route in routes:
        assert "500" in route["responses"]
        errors = [each for status, each in route["responses"].items() if status >= "400"]
        assert {kind for each in errors for kind in each["content"]} == {"application/problem+json"}
        bodies = route.get("requestBody", {}).get("content", {}).values()
        required = [each["schema"] for each in route.get("parameters", []) if each["required"]]
        assert all(each["examples"] for each in [*bodies, *required])


def test_the_gateway_loads_no_solver_and_nothing_slow():
    program = "import sys, genbound_service.server; print(*sys.modules)"
    modules = set(run(sys.executable, "-c", program, folder=ROOT).split())
    assert "genbound.sparse.sparse_encode" in modules
    assert not modules & {"numba", "sklearn", "matplotlib", "duckdb", "pyarrow", "scipy.stats"}


def test_fuzzing_finds_no_server_error_and_no_answer_outside_its_schema(cluster):
    service = cluster.service("embedded", max_core_seconds=3, workers=2)
    checks = "status_code_conformance,content_type_conformance,response_schema_conformance"
    options = [f"--url={service.url}", f"--checks=not_a_server_error,{checks}", "--seed=1"]
    options += ["--phases=examples,fuzzing", f"--max-examples={os.environ.get('FUZZ_EXAMPLES', 4)}"]
    options += ["--suppress-health-check=all", "--generation-database=none", "--warnings=off"]
    run(
        "schemathesis",
        "run",
        f"{service.url}/openapi.json",
        "--request-timeout=90",
        *options,
        folder=cluster.folder,
    )
    assert not service.events("internal error")


PROGRAM = """
import io, sys
from generated import Client
from generated.api.test_size import bound_test_set
from generated.api.datasets import upload_dataset
from generated.api.signals import run_sparse_encode
from generated.api.jobs import get_job
from generated.models import ArrayReference, HeldOutRequest, SparseEncodeRequest, UploadForm
from generated.types import File

client = Client(sys.argv[1])
table = File(io.BytesIO(b"a,b\\n0.5,0.25\\n"), "t.csv", "text/csv")
dataset = upload_dataset.sync(client=client, body=UploadForm(file=table))
body = SparseEncodeRequest(ArrayReference(dataset.id), dictionary=[[1, 0], [0, 1]], l1=0.1)
job = run_sparse_encode.sync(client=client, body=body, prefer="wait=60")
print(job.result.largest_support, get_job.sync(job.id, client=client).state)
print(bound_test_set.sync(client=client, body=HeldOutRequest(n=1, errors=2)).status)
"""


def test_a_generated_client_runs_a_job(embedded, tmp_path):
    pictures = {"image/svg+xml": "application/octet-stream"}
    config = {"post_hooks": [], "content_type_overrides": pictures}
    (tmp_path / "config.json").write_text(json.dumps(config))
    options = [
        "--meta=none",
        "--output-path=generated",
        "--config=config.json",
        "--fail-on-warning",
    ]
    (tmp_path / "openapi.json").write_bytes(embedded.http.get("/openapi.json").content)
    run("openapi-python-client", "generate", "--path=openapi.json", *options, folder=tmp_path)
    printed = run(sys.executable, "-c", PROGRAM, embedded.url, folder=tmp_path)
    assert printed.split() == ["2", "succeeded", "422"]
