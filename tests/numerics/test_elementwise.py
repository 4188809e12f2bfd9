"""A kernel answers alike whether it is interpreted or compiled, and small work loads no numba."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from genbound import numerics
from genbound.numerics import elementwise
from genbound.numerics.gaffke import gaffke_lower, gaffke_upper

POINTS = 200
chance = np.random.default_rng(0)


def decades(low, high, shape=POINTS):
    return 10 ** chance.uniform(low, high, shape)


TRIALS = np.floor(np.r_[decades(0, 3, POINTS // 2), decades(3, 15, POINTS // 2)])
COUNTS = np.floor(TRIALS * chance.random(POINTS) ** 3)
SHARES = np.r_[0, 1, chance.random(POINTS - 2) ** 3]
DELTAS = np.exp(-decades(-3, 2.5))
RUN = (decades(-3, 0, (20, 3)), decades(-3, 0, 3), decades(-1, 1, (20, 1)) * np.ones(3), 7, 4)
ARGUMENTS = {
    "best_perturbation": (*RUN, decades(-1, 3, 20)),
    "chi2_beyond": (TRIALS, np.log(decades(-0.3, 0.3))),
    "chi_mean": (TRIALS,),
    "clopper_pearson_lower": (COUNTS, TRIALS, DELTAS),
    "clopper_pearson_upper": (COUNTS, TRIALS, DELTAS),
    "compression_risk": (COUNTS, TRIALS, -np.log(DELTAS)),
    "geometric_sum": (-decades(-5, 0), TRIALS),
    "guessing_chance": (np.floor(decades(0, 4)), decades(-8, 3)),
    "kl_lower": (SHARES, decades(-12, 3)),
    "kl_upper": (SHARES[:20, None], decades(-12, 3, 10)),
    "largest_advantage": (SHARES, 1 - SHARES, decades(-9, 0)),
    "log_normal_within": (decades(-4, 2),),
    "mixture_information": (decades(-3, 2), SHARES),
    "one_run_epsilon": (TRIALS - COUNTS, TRIALS, decades(-6, -1), np.log(DELTAS)),
    "run_information": (*RUN, decades(-4, 0, (2, 20))),
}


def allow(monkeypatch, entries):
    monkeypatch.setattr(elementwise._interpreter, "ufunc_entries_left", entries)


@pytest.mark.slow
@pytest.mark.parametrize("name", ARGUMENTS)
def test_interpreted_and_compiled_kernels_give_the_same_bits(name, monkeypatch):
    function, arguments = getattr(numerics, name), ARGUMENTS[name]
    allow(monkeypatch, 0)
    compiled = function(*arguments)
    allow(monkeypatch, 10**6)
    monkeypatch.delattr(elementwise, "_ufunc")
    assert_array_equal(function(*arguments), compiled, strict=True)


def test_where_python_would_raise_compiled_code_answers(monkeypatch):
    allow(monkeypatch, 10**6)
    assert numerics.log_normal_within(0.0) == -np.inf


@pytest.mark.parametrize("count", [5, 100, 600])
@pytest.mark.parametrize("limit", [gaffke_lower, gaffke_upper])
def test_gaffkes_limit_is_the_same_interpreted(limit, count):
    values = np.random.default_rng(count).beta(0.5, 4, count)
    with elementwise.single_answer():
        interpreted = limit(values, 0.05)
        assert elementwise._interpreter.entries_left > 0
    assert interpreted == pytest.approx(limit(values, 0.05), rel=1e-9)


def loaded_by(script, folder):
    script += "\nimport sys; print(*sys.modules)"
    return subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True).split()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "spared"),
    [
        ("bound test-set n=10000 errors=84", {"numba", "scipy"}),
        ("evaluate t.csv --label y --prediction guess", {"numba", "scipy"}),
        ("evaluate t.csv --label y --score score", {"numba"}),
    ],
)
def test_a_small_command_loads_no_compiler(command, spared, tmp_path):
    rows = (f"{i % 2},{int(i % 7 > 2)},{(i % 2 + i / 60) / 2}\n" for i in range(60))
    (tmp_path / "t.csv").write_text("y,guess,score\n" + "".join(rows))
    script = (
        f"from genbound_service.cli import main; main({command.split()}, standalone_mode=False)"
    )
    assert not spared & set(loaded_by(script, tmp_path))


def test_importing_the_package_loads_nothing_heavy(tmp_path):
    assert not {"numpy", "pydantic"} & set(loaded_by("import genbound", tmp_path))


@pytest.mark.slow
def test_a_loop_of_small_calls_moves_to_compiled_code(tmp_path):
    script = "from genbound.numerics import kl_upper\nfor i in range(10**5): kl_upper(0.1, i / 1e5)"
    assert "numba" in loaded_by(script, tmp_path)
