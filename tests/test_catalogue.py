"""What a page needs of every declaration."""

import pytest

import genbound
from genbound.operations.catalogue import TOPICS, describe, find_bound, find_experiment, names

OPERATIONS = [(family, name) for family in ("bounds", "experiments") for name in names(family)]


@pytest.mark.parametrize(("family", "name"), OPERATIONS)
def test_fields_are_main_or_advanced_and_each_form_has_an_example_of_its_own(family, name):
    operation = find_bound(name) if family == "bounds" else find_experiment(name)
    entry = describe(family, name)
    fields = entry.request_schema["properties"]
    assert sorted(entry.main_fields + entry.advanced_fields) == sorted(fields)
    assert set(entry.main_fields) >= {*entry.request_schema.get("required", ())}
    assert set(entry.main_fields) >= {*(operation.main or ())}
    claimed = {field for form in entry.forms for field in form.fields}
    assert claimed <= set(fields)
    for form in entry.forms:
        assert claimed & set(form.example) <= set(form.fields)
        operation.request.parse(form.example)
        if family == "bounds":
            assert genbound.bound(name, **form.example).status == "certified"


def test_every_topic_has_an_operation():
    assert {describe(*each).topic for each in OPERATIONS} == set(TOPICS)
