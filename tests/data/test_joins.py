"""Two files, or two fields, whose rows or columns belong together."""

import numpy as np
import pandas as pd
import pytest

import genbound
from genbound.data.resolving import resolve
from genbound.data.tables import Table
from genbound.fields import Model
from tests.refusals import refused

_generator = np.random.default_rng(0)
TRUTH = _generator.choice(["a", "b", "c"], 100)
GUESS = np.where(np.arange(100) < 10, "d", TRUTH)
IDS, ORDER = _generator.permutation(9000)[:100] + 1000, _generator.permutation(100)
ANSWERS = pd.DataFrame({"exam": IDS, "guess": GUESS})
GOLD = pd.DataFrame({"record": IDS, "truth": TRUTH}).iloc[ORDER].reset_index(drop=True)
TEN_ERRORS = pytest.approx(genbound.bound("test-set", n=100, errors=10).value, rel=1e-3)


class Request(Model):
    table: Table


def table(**reference):
    return resolve(Request.parse({"table": reference})).table


def certify(answers, gold, first=(), second=()):
    return genbound.run(
        "certify",
        predictions={"dataset": answers, "column": "guess", **dict(first)},
        labels={"dataset": gold, "column": "truth", **dict(second)},
    ).certificate.value


def test_ids_under_other_names_and_in_another_order_are_never_paired_by_position():
    with refused("ambiguous", "predictions.on", "exam", "record"):
        certify(ANSWERS, GOLD)
    assert certify(ANSWERS, GOLD, {"on": "exam"}, {"on": "record"}) == TEN_ERRORS
    assert certify(ANSWERS, GOLD, second={"by_position": True}) > 0.5


def test_files_without_ids_are_paired_by_position():
    assert certify(ANSWERS[["guess"]], pd.DataFrame({"truth": TRUTH})) == TEN_ERRORS


def test_a_column_that_counts_rows_is_no_id():
    answers, gold = ANSWERS.assign(id=range(100)), GOLD.assign(id=range(100))
    with refused("ambiguous", "predictions.on", "exam"):
        certify(answers, gold)
    with refused("ambiguous", "table.on", "exam"):
        table(dataset=answers, join=gold, on="id")


def test_a_join_says_how_its_rows_are_paired():
    with refused("required", "table.on", "exam", "record"):
        table(dataset=ANSWERS, join=GOLD)
    with refused("required", "table.join_on", "record"):
        table(dataset=ANSWERS, join=GOLD, on="exam")
    with refused("mismatch", "table.by_position", 99):
        table(dataset=ANSWERS, join=GOLD[1:], by_position=True)
    joined = table(dataset=ANSWERS, join=GOLD, on="exam", join_on="record").plain()
    assert joined.to_pydict() == ANSWERS.assign(truth=TRUTH).to_dict("list")
    beside = table(dataset=ANSWERS, join=GOLD, by_position=True).plain()
    assert beside["truth"].to_pylist() == GOLD.truth.tolist()


def test_a_name_that_both_files_have_says_which_file_each_is_from(tmp_path):
    ANSWERS.set_axis(["id", "kind"], axis=1).to_csv(tmp_path / "model.csv", index=False)
    GOLD.set_axis(["id", "kind"], axis=1).to_csv(tmp_path / "gold.csv", index=False)
    both = {"dataset": tmp_path / "model.csv", "join": tmp_path / "gold.csv", "on": "id"}
    with refused("ambiguous", "label", "'kind#1' from model.csv", "'kind#2' from gold.csv"):
        genbound.run("evaluate", table=both, label="kind", prediction="kind#1")


def test_stacked_tables_are_matched_by_name_and_keep_their_files_apart():
    stacked = table(dataset=ANSWERS[:2], stack=[ANSWERS[["guess"]][:1]]).plain().to_pydict()
    assert stacked == {
        "file": ["table 1", "table 1", "table 2"],
        "exam": [*IDS[:2], None],
        "guess": ["d", "d", "d"],
    }


def test_probability_columns_serve_for_labels_that_count_from_1():
    labels = np.arange(100) % 3 + 1
    chances = np.eye(3)[np.where(np.arange(100) < 10, labels % 3, labels - 1)] * 0.7 + 0.1
    for given in (
        chances,
        pd.DataFrame(chances),
        pd.DataFrame(chances, columns=["p1", "p2", "p3"]),
    ):
        certified = genbound.run("certify", predictions=given, labels=labels)
        assert certified.certificate.value == TEN_ERRORS


@pytest.fixture(scope="module")
def scores():
    generator = np.random.default_rng(1)
    members = np.array([generator.permutation(200) % 2 for _ in range(8)])
    signals = 3 * members + generator.normal(size=200) + generator.normal(size=members.shape)
    names = {"index": ["target", *"abcdefg"], "columns": [f"r{n}" for n in range(200)]}
    return pd.DataFrame(signals, **names), pd.DataFrame(members, **names)


def attack(signals, members, **fields):
    return genbound.run(
        "membership-attack", signals=signals, members=members, signal="logit", **fields
    )


@pytest.mark.parametrize("row_for_each_record", [False, True])
def test_an_attack_matches_models_and_records_by_name(scores, row_for_each_record):
    signals, members = scores
    expected = attack(signals.to_numpy(), members.to_numpy(), target=2)
    assert expected.auc > 0.9
    members = members.iloc[::-1, ::-1]
    given = [each.T if row_for_each_record else each for each in (signals, members)]
    found = attack(*given, target="b")
    assert found.auc == expected.auc
    assert found.per_row.to_pydict() == {
        "record": signals.columns.tolist(),
        "member": (scores[1].loc["b"] == 1).tolist(),
        "score": expected.scores.tolist(),
        "risk": expected.risk.tolist(),
    }
    assert found.most_exposed[0].id == f"r{expected.most_exposed[0].record}"


def test_an_attack_asks_when_it_cannot_tell_models_from_records(scores):
    signals, members = scores
    with refused("ambiguous", "signals.transpose"):
        attack(signals.T[:20], members.T[:20])
    with refused("unknown_name", "target", "'g'"):
        attack(signals, members, target="z")
    with refused("mismatch", "members", "r7"):
        attack(signals, members.rename(columns={"r7": "other"}))


@pytest.mark.parametrize("index", [IDS, IDS.astype(str)])
@pytest.mark.parametrize("shape", [pd.Series, pd.DataFrame])
def test_pandas_rows_are_matched_by_their_index_unless_it_only_counts(index, shape):
    def error(guess, truth):
        return genbound.run("certify", predictions=guess, labels=truth).certificate.value

    truth = pd.Series(TRUTH, index)
    assert error(shape(GUESS, index).iloc[ORDER], truth) == TEN_ERRORS
    assert error(shape(GUESS[ORDER]), truth.iloc[ORDER]) == TEN_ERRORS


def test_a_features_name_that_no_model_could_keep_is_refused_not_cut():
    rows = pd.DataFrame({"n" * 300: np.linspace(0, 1, 100), "label": TRUTH})
    with refused("too_many", "train", 256):
        genbound.run("self-certify", train=rows)
