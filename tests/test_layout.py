"""What the library promises about its own shape, beyond the layers that import-linter checks."""

import ast
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

import genbound

PACKAGE = Path(genbound.__file__).parent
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


def calls(path):
    nodes = ast.walk(ast.parse(path.read_text()))
    return [node for node in nodes if isinstance(node, ast.Call)]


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
