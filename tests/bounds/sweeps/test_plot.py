import pytest

import genbound
from genbound.bounds.sweeps.plot import View, plot, plot_bound
from genbound.operations.catalogue import find_bound, names
from tests.bounds.draws import requests
from tests.refusals import refused

every_bound = pytest.mark.parametrize("name", names("bounds"))


def examples(name):
    operation = find_bound(name)
    return [form.example for form in operation.forms] or [operation.example]


def assert_passes_through_the_answer(name, fields, drawn):
    answer = genbound.bound(name, **fields)
    given = answer.request[drawn.along]
    curve, *_, mark = drawn.plot.series
    assert (mark.marked, mark.x, mark.y) == (True, [given], [answer.value])
    assert curve.label == "value"
    assert curve.y[curve.x.index(given)] == pytest.approx(answer.value, rel=1e-12, abs=0)
    return curve


@pytest.mark.slow
@every_bound
def test_every_form_is_plotted_through_its_answer_along_every_input(name):
    for fields in examples(name):
        first = plot_bound(name, **fields)
        assert first.along in fields
        assert len(first.plot.series[0].x) >= 20
        for axis in first.axes:
            drawn = plot_bound(name, axis, **fields)
            if drawn.plot is None:
                assert f"no other value of `{axis}`" in drawn.reason
                continue
            curve = assert_passes_through_the_answer(name, fields, drawn)
            if (name, axis) != ("test-set", "n"):
                for x, y in zip(curve.x[::40], curve.y[::40], strict=True):
                    single = genbound.bound(name, **fields | {axis: x})
                    assert y == (single.value and pytest.approx(single.value, rel=1e-12))


@pytest.mark.slow
@every_bound
def test_any_request_gets_a_plot_through_its_answer_or_a_reason(name):
    plotted = 0
    for fields in requests(name, 15, seed=4):
        drawn = plot_bound(name, **fields)
        assert (drawn.plot is None) != (drawn.reason is None)
        if drawn.plot:
            assert_passes_through_the_answer(name, fields, drawn)
            plotted += 1
    assert plotted >= 12


def test_held_out_plot_holds_the_error_rate_fixed_and_says_so():
    plot = plot_bound("test-set", n=10_000, errors=84).plot
    assert min(plot.series[0].y) > 0.0084
    assert "error_rate held at 0.0084" in plot.title


def test_bound_that_does_not_apply_has_its_cure_in_place_of_a_plot():
    drawn = plot_bound("overcomplete", **find_bound("overcomplete").example | {"n": 7291})
    assert drawn.plot is None
    assert "Use n ≥ 9675001" in drawn.reason


def test_request_of_lists_alone_says_why_it_has_no_plot():
    drawn = plot_bound("cmi", n=2, per_sample_cmi=[0.1, 0.2])
    assert drawn.reason.startswith("The other inputs allow no other value of `n`")


def test_axis_that_is_no_input_is_refused_with_the_choices():
    with refused("unknown_name", "along", "n, errors, loss_bound"):
        plot_bound("test-set", "error_rate", n=100, errors=1)


def test_a_chosen_range_grows_to_hold_the_answer_and_gives_its_table():
    operation = find_bound("test-set")
    request = operation.request.parse({"n": 10_000, "errors": 84})
    table = plot(operation, request, View(along="n", start=100, stop=5000)).table
    assert (table.grid["n"][0], table.grid["n"][-1]) == (100, 10_000)
    assert table.value[-1] == pytest.approx(0.010062741098)
