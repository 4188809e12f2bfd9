import re
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

import genbound
from genbound.operations.catalogue import find_experiment, names
from genbound.reports.display import lay_out
from genbound.reports.report import Report, Source
from genbound.reports.rounding import (
    Exact,
    Interval,
    LowerLimit,
    Rounding,
    UpperLimit,
    kinds_of_part,
)
from genbound.results import Bound, Series
from tests.pages import Page

MARKUP = "<script>alert(1)</script>`<b onclick=x>`"


class Figures(BaseModel):
    span: Interval | None = None
    floor: LowerLimit = 0.0
    ceilings: dict[str, list[UpperLimit]] = {}
    rule: Exact | None = None
    # A name says nothing about rounding.
    low: float = 0.0


class Nested(BaseModel):
    best: Figures


def shown(**figures):
    return lay_out({"best": figures}, Nested).figures


@given(st.floats(-1e6, 1e6), st.floats(-1e6, 1e6))
def test_limits_are_rounded_outward_by_their_types(low, high):
    texts = shown(span=[low, high], floor=low, ceilings={"a": [high]})
    start, end = map(Decimal, texts["best.span"].split(" to "))
    assert start == Decimal(texts["best.floor"]) <= Decimal(repr(low))
    assert end == Decimal(texts["best.ceilings.a"]) >= Decimal(repr(high))


def test_a_rule_and_a_field_of_another_release_keep_every_digit():
    number = 0.123456789012
    texts = shown(rule=number, removed_since=number, low=number)
    assert list(map(float, texts.values())) == [number, number, 0.1235]


@pytest.mark.parametrize("name", names("experiments"))
def test_no_result_rounds_to_nearest_what_it_calls_a_limit(name):
    def faults(kinds):
        for model in kinds:
            if isinstance(model, type) and issubclass(model, BaseModel):
                if model in (Bound, Series):
                    continue
                for field in model.model_fields:
                    parts = kinds_of_part((model,), field)
                    marked = any(isinstance(part, Rounding) for part in parts)
                    called_so = re.search("(^|_)(low|high|lower|upper|interval|threshold)$", field)
                    if called_so and float in parts and not marked:
                        yield f"{model.__name__}.{field}"
                    yield from faults(parts)

    assert not list(faults([find_experiment(name).result]))


def test_records_become_tables_and_their_bounds_conditions_are_gathered():
    bounds = [genbound.bound("test-set", n=n, errors=0).model_dump() for n in (10, 100)]
    layout = lay_out({"points": [{"unused": None, "risk": bound} for bound in bounds]})
    # With no errors the limit is 1 − δ^(1/n): 0.258866 and 0.029513.
    assert layout.grids[0][:3] == ("points", ["risk"], [["≤ 0.2589"], ["≤ 0.02952"]])
    assert layout.conditions == bounds[0]["conditions"]


@pytest.mark.parametrize("show", [genbound.report, lambda bound: bound._repr_html_()])
def test_a_bound_shows_every_assumption(show):
    bound = genbound.bound("pac-bayes", n=60_000, empirical_risk=0.02, kl=1000)
    text = Page(show(bound)).text
    assert len(bound.conditions) > 1
    assert all(each.statement.replace("`", "") in text for each in bound.conditions)


def test_text_from_users_stays_text_everywhere():
    answer = {
        "summary": MARKUP,
        "rows": [{MARKUP: MARKUP, "verdict": f'"{MARKUP}'}],
        MARKUP: MARKUP,
    }
    request = {"table": {"dataset": "1", "column": MARKUP}, MARKUP: MARKUP}
    page = Page(Report(answer=answer, request=request, sources={"1": Source(MARKUP, "1")}).html())
    assert "script" not in page.tags
    assert page.text.count("<script>alert(1)</script>") == 10


def test_both_files_of_a_joined_table_are_named_with_their_hashes():
    sources = {"1": Source("guesses.csv", "hash-a"), "2": Source("truths.csv", "hash-b")}
    request = {"table": {"dataset": "1", "join": "2", "on": "id"}}
    text = Page(Report(answer={}, request=request, sources=sources).html()).text
    assert "tableguesses.csv, on idhash-a" in text
    assert "table.jointruths.csvhash-b" in text


def test_an_answer_of_an_earlier_version_says_so():
    operation = genbound.operations.catalogue.find_experiment("certify")
    for version, said in ((operation.version - 1, True), (operation.version, False)):
        html = Report(answer={"summary": "."}, operation=operation, version=version).html()
        assert ("has changed since" in html) == said


def test_a_wide_table_is_turned_and_says_what_it_leaves_out():
    records = [{f"c{column}": 100 * row + column for column in range(13)} for row in range(23)]
    grids = lay_out({"points": records}).grids
    assert (grids[0].header, grids[0].rows[-1][:3]) == (
        ["c0", "0", "100", "200", "300"],
        ["c12", "12", "112"],
    )
    assert sum(len(grid.header) - 1 + grid.omitted for grid in grids) == 23
