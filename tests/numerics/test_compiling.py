"""A copy of the package runs in processes of its own, with a cache that nothing else shares."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import genbound

pytestmark = pytest.mark.slow

# Its kernel is in attacks.py, and calls `log_deficit` of kl.py.
REQUEST = {"n": 1000, "cmi": 0.1, "false_positive_rate": 0.3}
SCRIPT = f"""
import genbound
from genbound.numerics import elementwise
elementwise._interpreter.ufunc_entries_left = 0
print(genbound.bound('membership', **{REQUEST}).value)
"""


@pytest.fixture
def package(tmp_path):
    source = Path(genbound.__file__).parent
    ignored = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(source, tmp_path / "genbound", ignore=ignored)


def figure(package):
    variables = {"PATH": os.environ["PATH"], "XDG_CACHE_HOME": str(package.parent / "cache")}
    command = [sys.executable, "-W", "error", "-c", SCRIPT]
    return float(subprocess.check_output(command, cwd=package.parent, env=variables))


def cached(package):
    return {path: path.stat().st_mtime_ns for path in package.parent.rglob("*.nbc")}


def test_compiled_code_is_reused_until_any_source_changes(package):
    before, files = figure(package), cached(package)
    assert files
    assert (figure(package), cached(package)) == (before, files)
    callee = package / "numerics" / "kl.py"
    callee.write_text(callee.read_text().replace("return half * (", "return 0.5 * half * ("))
    assert figure(package) < before - 1e-4
    assert not files.keys() & cached(package).keys()


def test_with_no_folder_to_write_to_it_compiles_without_a_cache(package):
    # Permissions do not stop root, but a file in a folder's place does.
    for folder in (package, package / "numerics"):
        (folder / "__pycache__").touch()
    (package.parent / "cache").touch()
    assert figure(package) == genbound.bound("membership", **REQUEST).value
    assert not cached(package)


ROW_KERNEL = """
import sys
import numba
from genbound.numerics import elementwise
elementwise._interpreter.ufunc_entries_left = 0

def total(row, answer):
    answer[0] = row.sum()

print("ready", flush=True)
sys.stdin.read()
assert elementwise.elementwise(total, rows=1)([1.0, 2.0]) == 3
"""


def test_processes_that_start_together_leave_one_compilation_of_a_row_kernel(tmp_path):
    """A kernel from one process beside its wrapper from another is a segmentation fault."""
    (script := tmp_path / "kernel.py").write_text(ROW_KERNEL)
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": variables}
    with (
        subprocess.Popen([sys.executable, script], **pipes) as first,
        subprocess.Popen([sys.executable, script], **pipes) as second,
    ):
        assert first.stdout.readline() == second.stdout.readline() == "ready\n"
        first.stdin.close()
        second.stdin.close()
        log = first.stdout.read() + second.stdout.read()
    assert first.returncode == second.returncode == 0
    assert log.count("data saved") == log.count("data loaded") == 2
