import csv
import io
import json
import tracemalloc

import pytest

import genbound
from genbound.bounds.sweeps.grid import number_schema
from genbound.bounds.sweeps.sweep import Sweep, sweep
from genbound.bounds.sweeps.table import SweepTable
from genbound.errors import NumericalError
from genbound.operations.catalogue import find_bound, names
from tests.bounds.draws import requests
from tests.refusals import refused

every_bound = pytest.mark.parametrize("name", names("bounds"))


def near(expected, relative, absolute=0):
    is_number = isinstance(expected, float)
    return pytest.approx(expected, rel=relative, abs=absolute) if is_number else expected


def assert_rows_are_single_requests(name, table):
    for row in range(table.points):
        point = {field: column[row] for field, column in table.grid.items()}
        single = genbound.bound(name, **table.fixed, **point)
        for field in ("status", "value", "published", "confidence", "vacuous"):
            assert getattr(table, field)[row] == near(getattr(single, field), 1e-13)
        terms = {term: column[row] for term, column in table.terms.items()}
        assert terms == {term: near(figure, 1e-9, 1e-12) for term, figure in single.terms.items()}
        others = {other: c[row] for other, c in table.alternatives.items() if c[row] is not None}
        assert others == pytest.approx({each.name: each.value for each in single.alternatives})
        failed = [each.name for each in single.conditions if each.holds is False]
        assert table.failed[row] == next(iter(failed), None)


@every_bound
def test_example_sweep_agrees_with_single_requests(name):
    operation = find_bound(name)
    table = sweep(operation, Sweep.parse(json.loads(json.dumps(operation.sweep_example))))
    assert table.points >= 20
    assert SweepTable.model_validate_json(table.model_dump_json()) == table
    assert_rows_are_single_requests(name, table)
    assert len(table.plots()["value"].series[0].x) >= 20


@pytest.mark.slow
@every_bound
def test_every_numeric_field_can_be_swept(name):
    model, swept = find_bound(name).request, set()
    for fields in requests(name, 12, seed=3):
        for field, value in model.parse(fields):
            if type(value) in (int, float):
                table = genbound.sweep_bound(name, {field: [value, value]}, **fields)
                assert_rows_are_single_requests(name, table)
                swept.add(field)
    assert swept >= {field for field in find_bound(name).example if number_schema(model, field)}


def test_last_field_changes_fastest_and_choices_can_vary():
    grid = {
        "problem": ["linear", "generalized-linear"],
        "n": [100, 1e4],
        "best_scheme": [True, False],
    }
    table = genbound.sweep_bound("projected-cmi", grid)
    assert table.grid["n"] == [100, 100, 10_000, 10_000] * 2
    assert table.grid["best_scheme"] == [True, False] * 4
    assert_rows_are_single_requests("projected-cmi", table)


def test_blocks_of_a_costly_sweep_are_joined_in_order():
    fixed = {"epochs": 5000, "batch_size": 1000, "step_size": [0.01] * 5000, "gradient_bound": 1}
    table = genbound.sweep_bound(
        "sgld", {"noise": {"start": 0.1, "stop": 1, "points": 100}}, **fixed
    )
    assert_rows_are_single_requests("sgld", table)


def test_whole_numbers_are_rounded_and_not_repeated():
    span = {"start": 1, "stop": 4, "points": 50, "log": True}
    assert genbound.sweep_bound("cmi", {"n": span}, cmi=1).grid == {"n": [1, 2, 3, 4]}


def test_csv_holds_every_figure_exactly():
    example = find_bound("overcomplete").example
    table = genbound.sweep_bound("overcomplete", {"n": [1000, 10**8]}, **example)
    short, enough = csv.DictReader(io.StringIO(table.csv().decode()))
    assert (short["n"], short["status"], short["value"], short["failed"]) == (
        "1000",
        "not_applicable",
        "",
        "sample-size",
    )
    assert (float(enough["value"]), enough["vacuous"]) == (table.value[1], "false")
    assert float(enough["terms.drift"]) == table.terms["drift"][1]


def test_plot_of_one_curve_adds_the_published_figure_and_the_alternatives():
    table = genbound.sweep_bound("projected-cmi", {"n": [10**6, 100, 10**4]}, problem="linear")
    plot = table.plots()["value"]
    assert [series.label for series in plot.series] == ["value", "published", "direct"]
    assert plot.series[2].y == pytest.approx([0.1, 0.01, 0.001])
    assert plot.log_x


@pytest.mark.parametrize(
    ("fixed", "grid", "fault"),
    [
        ({"errors": 5}, {"n": [10, 0]}, ("out_of_range", "grid.n.1")),
        ({"errors": 5}, {"n": [10, 4]}, ("out_of_range", "fixed.errors", "n = 4")),
        ({"errors": 5}, {"n": [10, 10.5]}, ("wrong_type", "grid.n.1")),
        ({"errors": 5}, {"n": [[10]]}, ("wrong_type", "grid.n")),
        ({"errors": 5}, {"n": []}, ("too_few", "grid.n.values")),
        ({"errors": 5}, {"m": [10]}, ("unknown_field", "grid.m", "n, errors")),
        (
            {"errors": 5},
            {"n": {"start": 0, "stop": 9, "log": True}},
            ("out_of_range", "grid.n.span"),
        ),
        (
            {"errors": 5, "n": 9},
            {"delta": {"start": 0.1, "stop": 1}},
            ("out_of_range", "grid.delta.1"),
        ),
        ({"errors": 5, "n": 9}, {"delta": [float("nan")]}, ("out_of_range", "grid.delta.0")),
        ({"errors": -5}, {"n": [10]}, ("out_of_range", "fixed.errors")),
        ({}, {"errors": [1]}, ("required", "fixed.n")),
        ({"errors": 5, "n": 9}, {}, ("too_few", "grid")),
    ],
)
def test_bad_sweep_names_its_fault(fixed, grid, fault):
    with refused(*fault):
        genbound.sweep_bound("test-set", grid, **fixed)


def test_huge_grid_is_refused_before_it_is_built():
    span = {"start": 1, "stop": 1e9, "points": 100_000}
    tracemalloc.start()
    with refused("too_many", "grid", "100,000"):
        genbound.sweep_bound("cmi", {"n": span, "cmi": span})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500_000


def test_costly_grid_is_refused_with_the_size_that_would_do():
    with refused("too_many", "grid", "at most"):
        genbound.sweep_bound(
            "projected-cmi",
            {"n": {"start": 1, "stop": 1e9, "points": 50_000}},
            problem="generalized-linear",
            best_scheme=True,
        )


def test_overflow_names_its_point():
    with pytest.raises(NumericalError, match="incoherence = 5e-324"):
        genbound.sweep_bound(
            "overcomplete", {"incoherence": [0.5, 5e-324]}, **find_bound("overcomplete").example
        )


def test_held_out_example_holds_the_error_rate_fixed():
    operation = find_bound("test-set")
    assert min(sweep(operation, Sweep.parse(operation.sweep_example)).value) > 0.0084


def test_bound_that_applies_nowhere_has_no_curve_in_its_name():
    example = find_bound("overcomplete").example
    plot = genbound.sweep_bound("overcomplete", {"n": [10, 100]}, **example).plots()["value"]
    assert "does not apply" in plot.title
    assert [series.label for series in plot.series] == ["held-out"]
