import json

import pytest

import genbound
from genbound.bounds.sweeps.batch import evaluate_batch
from genbound.errors import GenboundError
from genbound.operations.catalogue import find_bound, names
from tests.bounds import draws


def alone(call):
    try:
        return genbound.bound(call["bound"], **call["fields"]).model_dump_json()
    except GenboundError as error:
        return error


def comparable(answer):
    return answer.problem if isinstance(answer, GenboundError) else json.loads(answer)


@pytest.mark.slow
@pytest.mark.parametrize("name", names("bounds"))
def test_each_request_gets_the_answer_that_it_would_get_alone(name):
    """Swapping fields between requests makes some break limits and others fail checks."""
    draw, example = draws.Draw(1), find_bound(name).example
    requests = draws.requests(name, 30)
    for fields in requests[:15]:
        shared = [field for field in fields if field in example] or list(fields)
        field = draw.choice(shared)
        requests += [example | {field: fields[field]}, fields | {field: example.get(field)}]
    calls = [{"bound": name, "fields": fields} for fields in requests * 2]
    answers = dict(evaluate_batch(calls))
    assert [comparable(answers[place]) for place in range(len(calls))] == [
        comparable(alone(call)) for call in calls
    ]
