"""Each experiment is a function that an editor can complete and a type checker can check."""

import inspect
import pickle
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import genbound
from genbound.operations.catalogue import find_experiment, names
from genbound.results import Bound
from tests.pages import Page
from tests.refusals import refused

TABLE = {"truth": [0, 1] * 30, "guess": [0, 1] * 29 + [1, 1]}


@pytest.mark.parametrize("name", names("experiments"))
def test_a_function_has_the_fields_the_result_and_the_example_of_its_declaration(name):
    operation, function = (
        find_experiment(name),
        getattr(genbound.experiments, name.replace("-", "_")),
    )
    signature = inspect.signature(function)
    first, *rest = signature.parameters
    fields = [*operation.request.model_fields, "progress"]
    fields.remove(first)
    assert rest == fields
    assert signature.return_annotation is operation.result
    assert pickle.loads(pickle.dumps(function)) is function
    if name != "self-certify":
        assert getattr(genbound, function.__name__) is function
    call = textwrap.dedent(function.__doc__.partition("Example:\n")[2])
    scope = {}
    exec(
        call.replace(f"genbound.experiments.{function.__name__}", "dict").rpartition("\n")[0], scope
    )
    assert scope["result"] == operation.example


def test_a_function_answers_as_run_does():
    fields = {"label": "truth", "prediction": "guess"}
    expected = genbound.run("evaluate", table=TABLE, **fields)
    assert (
        genbound.evaluate(TABLE, **fields) == genbound.evaluate(table=TABLE, **fields) == expected
    )
    with refused("unknown_field", "predicton"):
        genbound.evaluate(TABLE, label="truth", predicton="guess")
    with pytest.raises(TypeError):
        genbound.evaluate(TABLE, table=TABLE)


def test_a_notebook_shows_the_report_with_its_plots():
    page = Page(genbound.evaluate(TABLE, label="truth", prediction="guess")._repr_html_())
    assert "img" in page.tags
    assert "body" not in page.tags
    assert find_experiment("evaluate").title in page.text


@pytest.mark.slow
def test_mypy_catches_a_wrong_field_and_a_wrong_use_of_the_result(tmp_path):
    lines = [
        "import genbound",
        "passed: bool | None = genbound.evaluate({}, label='y', prediction='p').passed",
        "genbound.sparse_encode(samples=[[1]], dictionary=[[1]], l1=0.1).codes.toarray()",
        "genbound.evaluate({}, label='y', predicton='p')",
        "genbound.evaluate({}, label='y', delta='small')",
        "genbound.evaluate({}, label='y').pased",
    ]
    (tmp_path / "caller.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "caller.py"]
    report = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    faults = [line.split(":")[1] for line in report.stdout.splitlines() if ": error:" in line]
    assert faults == ["4", "5", "6"], report.stdout


@pytest.mark.parametrize("client", [genbound.Client, genbound.AsyncClient])
def test_a_clients_method_shows_its_own_name_and_answer(client):
    signature = inspect.signature(client.bound)
    assert (client.bound.__name__, signature.return_annotation) == ("bound", Bound)
    assert list(signature.parameters) == ["self", "name", "fields"]
    assert inspect.iscoroutinefunction(client.bound) == (client is genbound.AsyncClient)


def test_the_first_required_data_may_be_given_by_position():
    encoded = genbound.sparse_encode([[3.0, 0.0]], dictionary=[[1.0, 0.0]], l1=1)
    assert encoded.codes.toarray().tolist() == [[2.0]]
