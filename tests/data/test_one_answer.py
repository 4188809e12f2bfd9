"""One table gives one answer: in every form, through the client, renamed and reordered.

Operations that take a moment are run. For those that train or simulate, the arrays that they
would be given are compared, since they see nothing else.
"""

from numbers import Real

import numpy as np
import pyarrow as pa
import pytest
from pydantic import BaseModel

import genbound
from genbound.data.datasets import Dataset
from genbound.data.needs import needs_of
from genbound.data.resolving import resolve
from genbound.operations.catalogue import FilesByPath, find_experiment, names
from tests.data.forms import FORMS, in_form, shuffled
from tests.refusals import refused

ROWS = 120
AWKWARD_CLASSES = [
    ["250.1", "250.10", "250.2"],
    ["a,b", 'say "x"', "é; ü"],
    ["ALL", "average", "total"],
    ["1000000000000000001", "1000000000000000002", "1000000000000000003"],
]
# Names that a reader might take to mean something, for columns that mean something else.
MISLEADING = ["target", "y", "Unnamed", "mean", "x", "class", "dataset", "naïve name", "A.b", "n"]


class Tables:
    """Random columns, from which each case takes its own. `name` gives what one is called."""

    def __init__(self, seed, name=str):
        self.name, generator = name, np.random.default_rng(seed)
        classes = np.array(AWKWARD_CLASSES[seed % len(AWKWARD_CLASSES)])
        truth = generator.integers(3, size=ROWS)
        guess = np.where(generator.random(ROWS) < 0.2, (truth + 1) % 3, truth)
        self.positive, self.errors = str(classes[0]), int((truth != guess).sum())
        self.cells = {
            "case": [f"case {number}" for number in generator.permutation(10 * ROWS)[:ROWS]],
            "truth": classes[truth],
            "guess": classes[guess],
            "region": generator.choice(["NA", "EMEA", "None left"], ROWS),
            "chance": (0.3 * (truth == 0) + 0.7 * generator.random(ROWS)).round(6),
            "is_in": (truth == 0).astype(int),
            "is_right": (truth == guess).astype(int),
        }
        for model in "pqrs":
            inside = generator.permutation(ROWS) % 2
            self.cells[f"in {model}"] = inside
            self.cells[model] = (inside + generator.normal(size=ROWS)).round(6)

    def of(self, *columns, **renamed):
        chosen = {name: name for name in columns} | renamed
        return {self.name(new): np.array(self.cells[old]).tolist() for new, old in chosen.items()}


def evaluate(tables, put):
    name = tables.name
    return {
        "table": {"dataset": put(tables.of("case", "truth", "guess", "region", "chance"))},
        "label": name("truth"),
        "prediction": name("guess"),
        "score": name("chance"),
        "group": name("region"),
        "positive_label": tables.positive,
    }


def evaluate_joined(tables, put):
    first, second = tables.of("case", "guess"), tables.of("truth", key="case")
    name = tables.name
    table = {"dataset": put(first), "join": put(second), "on": name("case"), "join_on": name("key")}
    return {"table": table, "label": name("truth"), "prediction": name("guess")}


def choose_threshold(tables, put):
    return {
        "table": {"dataset": put(tables.of("case", "truth", "chance"))},
        "label": tables.name("truth"),
        "score": tables.name("chance"),
        "positive_label": tables.positive,
        "metric": "recall",
        "at_least": 0.6,
    }


def compare(tables, put):
    grades = {model: f"in {model}" for model in "pq"}
    table, name = put(tables.of("case", "is_right", **grades)), tables.name
    return {"table": table, "item": name("case"), "models": list(map(name, ["is_right", *grades]))}


def certify(tables, put):
    first, second, name = tables.of("case", "guess"), tables.of("truth", key="case"), tables.name
    return {
        "predictions": {"dataset": put(first), "column": name("guess"), "on": name("case")},
        "labels": {"dataset": put(second), "column": name("truth"), "on": name("key")},
    }


def membership_audit(tables, put):
    table = put(tables.of("case", "chance", "is_in"))
    return {
        "scores": {"dataset": table, "column": tables.name("chance")},
        "is_member": {"dataset": table, "column": tables.name("is_in")},
        "higher_is_member": True,
    }


def membership_attack(tables, put):
    return {
        "signals": put(tables.of("case", *"pqrs")),
        "members": put(tables.of("case", **{model: f"in {model}" for model in "pqrs"})),
        "signal": "logit",
        "target": tables.name("q"),
    }


def predict(tables, put):
    table, features = put(tables.of("case", "truth", *"pqr")), list(map(tables.name, "pqr"))
    model = {
        "centres": np.eye(3),
        "gamma": [0.5],
        "task": ["multiclass"],
        "weights": np.eye(3),
        "classes": np.unique(tables.cells["truth"]),
        "columns": features,
    }
    labels = {"dataset": table, "column": tables.name("truth")}
    return {"model": model, "samples": {"dataset": table}, "labels": labels}


CASES = [
    ("evaluate", evaluate),
    ("evaluate", evaluate_joined),
    ("choose-threshold", choose_threshold),
    ("compare", compare),
    ("certify", certify),
    ("membership-audit", membership_audit),
    ("membership-attack", membership_attack),
    ("predict", predict),
]
each_case = pytest.mark.parametrize(
    ("operation", "case"), CASES, ids=[c.__name__ for _, c in CASES]
)


def figures(value, path=""):
    """Every number of a result by its path. Those of single rows go by the rows' ids."""
    if isinstance(value, pa.Table):
        value = {row[0]: row[1:] for row in zip(*value.to_pydict().values(), strict=True)}
    if isinstance(value, BaseModel):
        value = {name: child for name, child in value if name not in ("most_exposed", "request")}
    if isinstance(value, list | tuple):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        parts = (figures(child, f"{path}.{name}") for name, child in value.items())
        return {name: number for part in parts for name, number in part.items()}
    return {path: float(value)} if isinstance(value, Real) else {}


def putter(form, folder, change=lambda columns: columns):
    stems = (folder / f"{form}-{number}" for number in range(10))
    return lambda columns: in_form(form, change(columns), next(stems))


def answer(operation, fields):
    found = figures(genbound.run(operation, **fields))
    assert found
    return pytest.approx(found, rel=1e-6, abs=1e-9)


@each_case
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_figures(operation, case, form, tmp_path):
    seed = FORMS.index(form) + CASES.index((operation, case))
    # Labels with a point are refused among decimal commas, as the next test shows.
    tables = Tables(seed + (form == "german.csv" and seed % len(AWKWARD_CLASSES) == 0))
    given = case(tables, putter(form, tmp_path))
    assert figures(genbound.run(operation, **given)) == answer(operation, case(tables, pa.table))


def test_labels_with_a_point_among_decimal_commas_are_refused_by_their_cell(tmp_path):
    with refused("wrong_type", "labels", "250.", "decimal"):
        genbound.run("predict", **predict(Tables(0), putter("german.csv", tmp_path)))


@each_case
@pytest.mark.parametrize("seed", range(2))
def test_neither_names_nor_order_change_a_figure(operation, case, seed, tmp_path):
    generator, called = np.random.default_rng(seed), {}
    spare = iter(generator.permutation(MISLEADING).tolist())
    renamed = Tables(seed, lambda name: called.get(name) or called.setdefault(name, next(spare)))
    given = case(renamed, putter("csv", tmp_path, lambda columns: shuffled(columns, generator)))
    expected = answer(operation, case(Tables(seed), pa.table))
    assert figures(genbound.run(operation, **given)) == expected


@each_case
@pytest.mark.parametrize("form", ["pandas", "csv"])
def test_the_client_gives_what_the_library_gives(operation, case, form, embedded, tmp_path):
    tables = Tables(seed=CASES.index((operation, case)))
    with genbound.Client(embedded.url) as client:
        result = client.run(operation, **case(tables, putter(form, tmp_path)))
    assert figures(result) == answer(operation, case(tables, pa.table))


@pytest.mark.parametrize("seed", range(len(AWKWARD_CLASSES)))
def test_the_one_answer_is_the_true_one(seed):
    tables = Tables(seed)
    exact = genbound.bound("test-set", n=ROWS, errors=tables.errors).value
    result = genbound.run("certify", **certify(tables, pa.table))
    assert result.certificate.value == pytest.approx(exact, rel=1e-3)

    inline = {"table": tables.of("truth", "guess"), "label": "truth", "prediction": "guess"}
    joined = evaluate_joined(tables, pa.table)
    assert figures(genbound.run("evaluate", **inline)) == answer("evaluate", joined)


# The fields of each operation whose columns stand for the same things.
SHARED_COLUMNS = {
    "certify": ["weights", "features", "prior"],
    "compress-model": ["weights", "train", "test"],
    "dictionary-analyze": ["dictionary"],
    "dictionary-learn": ["samples", "initial", "held_out"],
    "expand-model": [],
    "margin-study": ["train"],
    "self-certify": ["train"],
    "sgld-audit": ["pairs", "gradient_differences", "step_size", "noise"],
    "sparse-encode": ["dictionary", "samples", "mask"],
    "sparse-stability": ["dictionary", "samples", "second_dictionary"],
    "sparse-train": ["train", "test", "unlabeled"],
    "subspace-train": ["data"],
    "supersample-audit": ["losses", "predictions"],
}


def test_no_operation_that_takes_data_is_left_out():
    taking = {n for n in names("experiments") if needs_of(find_experiment(n).request).kinds}
    assert taking == SHARED_COLUMNS.keys() | {name for name, _ in CASES}


@pytest.mark.parametrize("operation", [name for name, fields in SHARED_COLUMNS.items() if fields])
@pytest.mark.parametrize("form", FORMS)
def test_an_operation_gets_the_same_arrays_with_their_columns_lined_up(operation, form, tmp_path):
    tables, generator = Tables(FORMS.index(form)), np.random.default_rng(0)
    request, fields = find_experiment(operation).request, {}
    kinds, files = needs_of(request).kinds, FilesByPath()
    for field in SHARED_COLUMNS[operation]:
        label = ["truth"] if kinds[field] is Dataset else []
        columns = shuffled(tables.of(*"pqrs", *label), generator, rows=False)
        reference = {"dataset": in_form(form, columns, tmp_path / field)}
        reference |= {"label": "truth"} if label else {}
        fields[field] = kinds[field].parse(files.with_ids(reference))
    resolved = resolve(request.model_construct(**fields), files.find)

    order = getattr(resolved, SHARED_COLUMNS[operation][0]).columns
    assert sorted(order) == list("pqrs")
    for field in fields:
        array = getattr(resolved, field)
        if isinstance(array, Dataset):
            assert array["y"].dense(None).tolist() == tables.cells["truth"].tolist()
            array = array["x"]
        assert array.dense().T.tolist() == [tables.cells[name].tolist() for name in order]
