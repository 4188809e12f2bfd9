"""Tables and their columns as fields of a request, in the library."""

from typing import Annotated

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from genbound.data.arrays import Array, GroupScores, Labels, Matrix, Vector
from genbound.data.data_field import BY_CONTENT
from genbound.data.datasets import Dataset
from genbound.data.needs import MayDropRows, Parameters, ProbabilitiesOf, SameColumnsAs, SameRowsAs
from genbound.data.references import Missing
from genbound.data.resolving import check_fields, resolve
from genbound.data.tables import Table
from genbound.errors import InvalidInput
from genbound.fields import Model
from tests.refusals import refused


class Request(Model):
    table: Table | None = None
    predictions: Annotated[Labels | None, ProbabilitiesOf("labels")] = None
    labels: Annotated[Labels | None, SameRowsAs("predictions", "features")] = None
    losses: Vector | None = None
    member_scores: GroupScores | None = None
    train: Annotated[Dataset | None, MayDropRows(), SameColumnsAs("weights")] = None
    test: Annotated[Dataset | None, SameColumnsAs("weights", "train")] = None
    model: Annotated[Dataset | None, Parameters()] = None
    samples: Annotated[Matrix | None, SameColumnsAs("model", "dictionary")] = None
    dictionary: Annotated[Matrix | None, Parameters()] = None
    weights: Annotated[Array | None, Parameters(reusable=False)] = None
    features: Annotated[Matrix | None, SameColumnsAs("weights")] = None
    missing: Missing = "refuse"


def prepared(**fields):
    request = resolve(Request.parse(fields))
    check_fields(request)
    return request


def refusal(**fields):
    with pytest.raises(InvalidInput) as caught:
        prepared(**fields)
    return str(caught.value)


def values(array):
    return array.dense(None).tolist()


COLUMNS = {
    "id": [7, 3, 5],
    "kind": ["dog", "cat", "dog"],
    "a": [0.5, 1.5, 2.5],
    "b": [True, False, True],
    "gap": [1.0, None, 3.0],
}
FRAME = pd.DataFrame(COLUMNS)
KINDS_OF_TABLE = [
    dict,
    pd.DataFrame,
    pl.DataFrame,
    pa.table,
    lambda c: pd.DataFrame(c).convert_dtypes(),
]


@pytest.mark.parametrize("make", KINDS_OF_TABLE)
def test_any_table_gives_its_columns_by_name(make):
    table = prepared(table=make(COLUMNS)).table
    assert (table.rows, table.columns["gap"].missing, table.columns["b"].type) == (3, 1, "boolean")
    classes, codes = table.take("KIND", Labels, "label").categories()
    assert (classes.tolist(), codes.tolist()) == (["cat", "dog"], [1, 0, 1])
    assert values(table.take(["b", "a"], Matrix, "features")) == [[1, 0.5], [0, 1.5], [1, 2.5]]
    with refused("missing_values", "loss", "'gap'", "row 2", "'kind'"):
        table.take_all({"loss": ("gap", Vector), "score": ("kind", Vector)})


def test_a_tables_key_follows_its_names_types_and_cells():
    def key(columns):
        return prepared(table=columns).model_dump(context=BY_CONTENT)["table"]

    assert key(pa.table({"a": ["x", "y", "z"]}).slice(1)) == key({"a": ["y", "z"]})
    tables = [{"a": [1, 0]}, {"b": [1, 0]}, {"a": [True, False]}, {"a": [0, 1]}, {"a": [1, None]}]
    tables += [{"a": [None, 1]}, {"a": ["xy", "z"]}, {"a": ["x", "yz"]}]
    assert len(set(map(key, tables))) == len(tables)


def test_a_vector_is_one_column_and_never_a_guess_among_several():
    assert values(prepared(losses=FRAME[["a"]]).losses) == COLUMNS["a"]
    assert values(prepared(losses={"dataset": FRAME, "column": "a"}).losses) == COLUMNS["a"]
    assert values(prepared(losses=[[0.5], [1.5]]).losses) == [0.5, 1.5]
    assert "give `column`, one of 'id', 'kind', 'a'" in refusal(losses=FRAME)


def test_only_a_groups_scores_may_end_early_or_be_infinite():
    frame = pd.DataFrame({"short": [np.inf, 1, None], "holed": [1, None, 2]})
    short, holed = ({"dataset": frame, "column": name} for name in frame)
    assert values(prepared(member_scores=short).member_scores) == [np.inf, 1]
    assert "missing value, first in row 2" in refusal(member_scores=holed)
    assert "missing value, first in row 3" in refusal(losses=short)


def test_one_error_names_every_column_that_is_unfit_to_be_a_feature():
    message = refusal(train={"dataset": FRAME, "label": "b"})
    assert all(f"column '{name}'" in message for name in ("id", "kind", "gap"))
    train = prepared(train={"dataset": FRAME, "label": "kind", "columns": ["id", "a"]}).train
    assert (values(train["x"])[0], values(train["y"])) == ([7, 0.5], COLUMNS["kind"])


def test_incomplete_rows_can_be_left_out_of_training_only():
    data = {"dataset": FRAME, "label": "kind", "drop": "id"}
    for fields in ({"train": data | {"missing": "drop"}}, {"train": data, "missing": "drop"}):
        train = prepared(**fields).train
        assert (train.dropped_rows, train.kept_rows.tolist()) == (1, [0, 2])
        assert values(train["x"]) == [[0.5, 1, 1], [2.5, 1, 3]]
        held_out = data | {"dataset": FRAME.copy()}
        assert "test: column 'gap' has a missing" in refusal(**fields, test=held_out)
    assert "only rows to train on" in refusal(test=data | {"missing": "drop"})
    assert "only rows to train on" in refusal(losses={"dataset": FRAME, "missing": "drop"})


def test_columns_are_matched_by_name():
    train, turned = FRAME[["a", "b", "kind"]], FRAME[["kind", "id", "b", "a"]]
    expected = [[0.5, 1], [1.5, 0], [2.5, 1]]
    assert (
        values(prepared(train={"dataset": train, "label": "kind"}, test=turned).test["x"])
        == expected
    )
    model = Dataset({"dictionary": np.eye(2)}).with_columns(["a", "b"])
    assert values(prepared(model=model, samples=turned).samples) == expected
    assert "lacks the columns 'b'" in refusal(model=model, samples=FRAME[["a", "id"]])
    assert values(prepared(model=model, samples=[[1, 2]]).samples) == [[1, 2]]
    weights = pd.Series({"a": 1.0, "b": 2.0})
    assert values(prepared(weights=weights, features=turned).features) == expected
    numbered = pd.DataFrame([[1.0, 2.0, 3.0]])
    assert values(prepared(dictionary=numbered, samples=numbered[[2, 0, 1]]).samples) == [[1, 2, 3]]


GUESSES = pd.DataFrame({"id": [5, 7, 3], "guess": ["cat", "dog", "cat"]})


def test_two_tables_are_joined_on_their_ids():
    labels, guesses = {"dataset": FRAME, "column": "kind"}, {"dataset": GUESSES, "column": "guess"}
    request = prepared(predictions=guesses | {"on": "id"}, labels=labels)
    assert values(request.labels) == ["dog", "dog", "cat"]
    with refused("ambiguous", "predictions.on", "'id'"):
        prepared(predictions=guesses, labels=labels)
    twice = {"dataset": GUESSES.assign(id=5), "column": "guess", "on": "id"}
    assert "predictions.on: the id '5' is repeated" in refusal(predictions=twice, labels=labels)
    table = prepared(table={"dataset": FRAME, "join": GUESSES, "on": "id"}).table
    assert values(table.take("guess", Labels, "prediction")) == ["dog", "cat", "cat"]


def test_rows_are_not_matched_by_the_very_values_that_are_compared():
    # Every guess is wrong, and matched by `y` every one would be right.
    guesses, labels = (
        {"dataset": pd.DataFrame({"y": list(names)}), "column": "y"} for names in ("abc", "bca")
    )
    assert "every row would agree" in refusal(predictions=guesses, labels=labels | {"on": "y"})


@pytest.mark.parametrize(
    ("ids", "code", "facts"),
    [
        ([5, 7, 4], "mismatch", ["2 of"]),
        ([5, 7], "mismatch", ["1 of"]),
        ([5, 7, 3, 1], "mismatch", ["1 of"]),
        ([5, 7, 3, 3], "repeated", ["'3'"]),
        ([5, 7, None], "missing_values", []),
    ],
)
def test_unmatched_or_repeated_ids_are_refused(ids, code, facts):
    with refused(code, "table.on", *facts):
        prepared(table={"dataset": FRAME, "join": pa.table({"id": ids}), "on": "id"})


@pytest.mark.parametrize(
    ("names", "labels", "expected"),
    [
        (None, [1, 1], [1, 0]),
        (None, [1, 2], [2, 1]),
        (None, ["dog", "cat"], ["dog", "cat"]),
        (["dog", "cat"], ["dog", "cat"], ["cat", "dog"]),
        (["p_Dog", "p_Cat"], ["Dog", "Cat"], ["Cat", "Dog"]),
        (["p1", "p0"], [0, 1], [0, 1]),
    ],
)
def test_class_probabilities_serve_as_predictions(names, labels, expected):
    scores = [[0.2, 0.8], [0.9, 0.1]]
    given = (
        scores
        if names is None
        else {"dataset": pd.DataFrame(scores, columns=names), "columns": names}
    )
    assert values(prepared(predictions=given, labels=labels).predictions) == expected


def test_a_table_of_probabilities_needs_no_list_of_its_columns():
    table = pd.DataFrame({"id": [4, 9], "dog": [0.8, 0.1], "cat": [0.2, 0.9], "file": ["a", "b"]})
    assert values(prepared(predictions=table, labels=["cat", "dog"]).predictions) == ["dog", "cat"]
    assert "several columns" in refusal(predictions=table.assign(cat=0.5), labels=["cat", "dog"])


def test_probabilities_whose_classes_are_in_doubt_are_refused():
    scores = pd.DataFrame([[0.2, 0.8]] * 2, columns=["first", "second"])
    given = {"dataset": scores, "columns": list(scores)}
    assert "do not name the classes" in refusal(predictions=given, labels=["a", "b"])
    assert "whole numbers" in refusal(predictions=[[3, 1], [0, 2]], labels=[0, 1])
    with refused("mismatch", "predictions"):
        prepared(predictions=scores.to_numpy(), labels=[5, 5])


def test_one_array_cannot_play_two_roles():
    array, listed, data = np.array([0, 1]), [0, 1], {"x": np.eye(2), "y": [0, 1]}
    column = {"dataset": FRAME, "column": "b"}
    for first, second in [
        (array, array),
        (array, array[:]),
        (listed, listed),
        (FRAME["kind"], FRAME["kind"]),
        (FRAME["id"], FRAME["id"]),
        (column, column | {"column": "B"}),
        ({"dataset": "digits", "array": "y"},) * 2,
    ]:
        assert "two roles" in refusal(predictions=first, labels=second)
    assert "two roles" in refusal(train=data, test=data)
    assert "two roles" in refusal(train={"dataset": "digits"}, test={"dataset": "digits"})
    assert "two roles" in refusal(features={"dataset": FRAME, "columns": ["a", "b"]}, labels=column)


def test_a_perfect_model_and_a_dictionarys_own_atoms_are_accepted():
    frame = FRAME.assign(guess=FRAME["kind"], copy=FRAME["id"])
    for first, second in [("guess", "kind"), ("copy", "id")]:
        request = prepared(predictions=frame[first], labels=frame[second])
        assert values(request.predictions) == values(request.labels)
    atoms = np.eye(2)
    assert prepared(samples=atoms, dictionary=atoms).samples.shape == (2, 2)


MASKED = np.ma.array([1.0, 0.0], mask=[False, True])


@pytest.mark.parametrize(
    "fields",
    [
        {"losses": MASKED},
        {"losses": list(MASKED)},
        {"samples": [MASKED, MASKED.data]},
        {"weights": [[MASKED]]},
        {"train": {"x": np.eye(2), "y": MASKED}},
        {"labels": np.ma.array(["a", "b"], mask=[False, True])},
        {"labels": pd.Series(["a", None])},
        {"losses": pd.Series([1, pd.NA], dtype="Int64")},
        {"losses": pd.array([True, pd.NA])},
        {"losses": pa.array([1, None])},
        {"labels": pa.chunked_array([["a", None]])},
        {"member_scores": pl.Series([1.0, None])},
    ],
    ids=range(12),
)
def test_masked_and_missing_entries_are_refused(fields):
    assert any(word in refusal(**fields) for word in ("masked", "NaN", "null"))


@pytest.mark.parametrize("column", [MASKED, list(MASKED), [MASKED.data, MASKED]], ids=range(3))
def test_a_masked_cell_of_a_table_is_missing(column):
    assert prepared(table={"a": column}).table.columns["a"].missing == 1


def test_a_mask_that_hides_nothing_does_no_harm():
    assert values(prepared(losses=np.ma.array([1.0, 0.0])).losses) == [1, 0]


class Tensor:
    """Behaves as a PyTorch tensor that requires grad does."""

    dtype = "torch.float32"

    def __init__(self, data, attached=True):
        self.data, self.attached, self.shape = data, attached, np.shape(data)

    def __len__(self):
        return len(self.data)

    def detach(self):
        return Tensor(self.data, attached=False)

    def cpu(self):
        return self

    def __array__(self, dtype=None, copy=None):
        if self.attached:
            raise RuntimeError("Can't call numpy() on Tensor that requires grad")
        return np.array(self.data)


@pytest.mark.parametrize(
    "given",
    [Tensor([0, 1]), [Tensor(0), Tensor(1)], range(2), pa.array([0, 1]), pl.Series([0, 1])],
    ids=range(5),
)
def test_anything_array_like_will_do(given):
    assert values(prepared(losses=given).losses) == [0, 1]
    assert values(prepared(table={"a": given}).table.take("a", Vector, "loss")) == [0, 1]


def test_training_rows_are_matched_to_named_weights_that_end_in_an_intercept():
    weights = pd.Series({"b": 1.0, "a": 2.0, "intercept": 3.0})
    request = prepared(
        weights=weights, train={"dataset": FRAME, "label": "kind"}, test=FRAME.copy()
    )
    assert values(request.train["x"])[0] == values(request.test["x"])[0] == [1, 0.5]


@pytest.mark.slow
@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_an_estimator_matches_columns_by_name_and_refuses_masks(make):
    from genbound.sparse import SparseEncoder

    encoder = SparseEncoder(dictionary=np.eye(2), l1=1, normalize=False).fit(
        make({"a": [3.0], "b": [4.0]})
    )
    assert encoder.transform(make({"id": ["x"], "b": [4.0], "a": [3.0]}))[0] == pytest.approx(
        [2, 3]
    )
    with refused("mismatch", "X", "'b'"):
        encoder.transform(make({"a": [3.0], "c": [4.0]}))
    with refused("missing_values", "X"):
        encoder.fit([MASKED])


@pytest.mark.slow
def test_encode_matches_columns_by_name_and_refuses_masks_within_lists():
    from genbound.sparse import encode

    atoms, samples = pd.DataFrame(np.eye(2), columns=["a", "b"]), pd.DataFrame({"b": [4], "a": [3]})
    assert encode(samples, atoms, 1).codes.toarray()[0] == pytest.approx([2, 3])
    with refused("missing_values", "samples"):
        encode([MASKED], atoms, 1)
