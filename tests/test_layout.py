"""What the library promises about its own shape, beyond the layers that import-linter checks."""

import ast
import pkgutil
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

import genbound

PACKAGE = Path(genbound.__file__).parent
ROOT = PACKAGE.parent
SOURCES = [
    path for top in ("genbound", "workers", "service") for path in (ROOT / top).rglob("*.py")
]
PUBLIC = [
    "genbound:bound",
    "genbound:run",
    "genbound:audit",
    "genbound:report",
    "genbound:sweep_bound",
    "genbound:self_certify",
    "genbound:solve_bound",
    "genbound:Client",
    "genbound:AsyncClient",
    "genbound:GenboundError",
    "genbound:InvalidInput",
    "genbound.sparse:encode",
    "genbound.sparse:Encoder",
    "genbound.sparse:learn_dictionary",
    "genbound.sparse:SparseEncoder",
    "genbound.sparse:SparseClassifier",
    "genbound.sparse:SparseRegressor",
    "genbound.files:read",
    "genbound.files:ReadOptions",
    "genbound.files:ReadLimits",
    "genbound.plotting:render",
    "genbound.results:Plot",
    "genbound.results:Series",
    "genbound.errors:NumericalError",
]


@pytest.mark.parametrize("name", PUBLIC)
def test_public_name_stays(name):
    assert callable(pkgutil.resolve_name(name))


@pytest.mark.slow
def test_the_gateway_and_every_schema_load_neither_numba_nor_the_solver():
    script = (
        "import sys, genbound_service.app\n"
        "from genbound.operations.catalogue import describe, names\n"
        "[describe(f, name) for f in ('bounds', 'experiments') for name in names(f)]\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "genbound.sparse.sparse_encode" in loaded
    assert not {"numba", "torch", "genbound.sparse.solver.encoder"} & set(loaded)


@cache
def parsed(path):
    return ast.parse(path.read_text())


def calls(path):
    return [node for node in ast.walk(parsed(path)) if isinstance(node, ast.Call)]


def builds_by_hand(call):
    """Whether it makes a Bound or a Condition, or changes what one certifies."""
    called = ast.unparse(call.func)
    if called.endswith(".model_copy"):
        changed = {
            key.value
            for node in ast.walk(call)
            if isinstance(node, ast.Dict)
            for key in node.keys
            if isinstance(key, ast.Constant)
        }
        return bool(changed & {"status", "value", "confidence", "vacuous", "conditions", "holds"})
    maker = called.removesuffix(".model_validate").removesuffix(".model_construct")
    return maker.rpartition(".")[2] in ("Bound", "Condition")


@pytest.mark.slow
def test_every_bound_and_condition_is_built_in_one_place():
    builders = {
        str(path.relative_to(PACKAGE))
        for path in PACKAGE.rglob("*.py")
        if "client" not in path.parts and any(map(builds_by_hand, calls(path)))
    }
    assert builders == {"operations/formula.py"}


def definitions(path):
    """The module's classes and public functions. An overload only declares types."""
    for node in parsed(path).body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            is_overload = "overload" in map(ast.unparse, node.decorator_list)
            yield from [] if node.name.startswith("_") or is_overload else [node]
        elif isinstance(node, ast.ClassDef):
            yield node


@pytest.mark.slow
def test_every_module_class_and_public_function_says_what_it_is():
    silent = [
        f"{path.relative_to(ROOT)}: {getattr(node, 'name', 'the module')}"
        for path in SOURCES
        for node in [parsed(path), *definitions(path)]
        if node.body and not ast.get_docstring(node)
    ]
    assert silent == []


@pytest.mark.slow
def test_a_public_class_name_has_one_meaning():
    nodes = (node for path in SOURCES for node in definitions(path))
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and name[0] != "_"] == []


@pytest.mark.slow
def test_every_refusal_has_a_code():
    uncoded = [
        f"{path.relative_to(ROOT)}:{call.lineno}"
        for path in SOURCES
        for call in calls(path)
        if ast.unparse(call.func) == "InvalidInput"
        and "code" not in {keyword.arg for keyword in call.keywords}
    ]
    assert uncoded == []
