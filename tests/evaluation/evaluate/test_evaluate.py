import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import beta, binom
from sklearn import metrics

import genbound
from genbound.errors import InvalidInput
from genbound.evaluation.evaluate import operation
from genbound.evaluation.evaluate.metrics import NAMES
from genbound.evaluation.evaluate.result import EvaluateResult
from genbound.plotting import render
from tests.evaluation.evaluate.tables import FRAUD, by_name, confusion, evaluate
from tests.refusals import refused


@pytest.mark.slow
@settings(max_examples=15)
@given(st.integers(2, 6), st.integers(0, 1000))
def test_estimates_equal_scikit_learns(classes, seed):
    rng = np.random.default_rng(seed)
    y = np.r_[np.arange(classes), rng.integers(classes, size=200)]
    p = np.r_[np.arange(classes), np.where(rng.random(200) < 0.7, y[classes:], 0)]
    s = np.round((rng.random(len(y)) + (y == 1)) / 2, 1)
    found = by_name(evaluate({"label": y, "prediction": p, "score": s}, positive_label=1))
    negatives = metrics.multilabel_confusion_matrix(y, p)[:, 0]
    per_class = [
        *metrics.precision_recall_fscore_support(y, p)[:3],
        negatives[:, 1] / negatives.sum(1),
    ]
    expected = {
        "accuracy": metrics.accuracy_score(y, p),
        "error": metrics.zero_one_loss(y, p),
        "auc": metrics.roc_auc_score(y == 1, s),
        "brier": metrics.brier_score_loss(y == 1, s),
    }
    names = ["precision", "recall", "f1", "false_positive_rate"]
    for name, values in zip(names, per_class, strict=True):
        expected |= {f"{name}[{each}]": value for each, value in enumerate(values)}
        expected[f"macro_{name}"] = values.mean()
    assert {name: row.estimate for name, row in found.items()} == pytest.approx(expected)
    assert all(row.low <= row.estimate <= row.high for row in found.values())


def test_a_regressions_estimates_equal_scikit_learns_and_its_quantiles_are_order_statistics():
    y, p = np.random.default_rng(0).normal(size=(2, 300))
    claim = {"metric": "error_quantile", "quantile": 0.9, "at_most": 9}
    result = evaluate({"label": y, "prediction": p}, claim, error_bound=10)
    found, errors = by_name(result), np.sort(abs(y - p))
    assert found["mean_absolute_error"].estimate == pytest.approx(metrics.mean_absolute_error(y, p))
    assert found["mean_squared_error"].estimate == pytest.approx(metrics.mean_squared_error(y, p))
    assert found["error_quantile[0.5]"].estimate == pytest.approx(
        metrics.median_absolute_error(y, p)
    )
    assert result.claims[0].high == pytest.approx(errors[int(binom.ppf(0.95, 300, 0.9))])
    assert result.claims[0].low == pytest.approx(errors[int(binom.ppf(0.05, 300, 0.9)) - 1])
    assert "constant prediction would do as well" in result.summary


def test_too_few_rows_leave_a_quantile_open_and_say_how_many_it_takes():
    table = {"label": np.arange(20) / 7, "prediction": np.arange(20) / 7 + 0.1}
    answer = evaluate(table, {"metric": "error_quantile", "quantile": 0.99, "at_most": 1}).claims[0]
    assert (answer.verdict, answer.bound.status, answer.high) == (
        "undecided",
        "not_applicable",
        None,
    )
    assert 299 <= answer.rows_needed <= 330


def test_each_claim_has_the_whole_delta_and_the_table_shares_it():
    result = evaluate(
        FRAUD,
        {"metric": "recall", "class": "fraud", "at_least": 0.9},
        {"metric": "precision", "class": "fraud", "at_least": 0.8},
        {"metric": "f1", "class": "fraud", "at_least": 0.8},
        {"metric": "false_positive_rate", "class": "fraud", "at_most": 0.01},
    )
    overlap = beta.ppf(0.05, 57, 28)
    exact = [beta.ppf(0.05, 57, 24), beta.ppf(0.05, 57, 5), 2 * overlap / (1 + overlap)]
    assert [claim.bound.value for claim in result.claims] == pytest.approx(
        [*exact, beta.isf(0.05, 5, 916)]
    )
    assert [claim.verdict for claim in result.claims] == ["fails", "holds", "undecided", "holds"]
    assert [claim.bound.direction for claim in result.claims] == ["lower"] * 3 + ["upper"]
    assert result.passed is False
    assert "recall[fraud] ≥ 0.9 fails" in result.summary
    assert "The lowest recall is 0.7125, for 'fraud'" in evaluate(FRAUD).summary


@pytest.mark.parametrize("groups", [0, 3])
def test_the_tables_intervals_spend_no_more_than_delta(groups):
    table = confusion(300, 100, 90, 500)
    if groups:
        table["group"] = np.arange(990) % groups
    spent = 0
    for row in evaluate(table, candidates=7).metrics:
        if row.metric in ("accuracy", "precision", "recall", "f1", "false_positive_rate"):
            ends = np.array([row.estimate, row.low, row.high])
            share, low, high = ends / (2 - ends) if row.metric == "f1" else ends
            hits = round(share * row.n)
            spent += binom.sf(hits - 1, row.n, low) + binom.cdf(hits, row.n, high)
    assert 0.04 < 7 * spent <= 0.05


@pytest.mark.parametrize(
    "claim",
    [
        {"metric": "recall", "at_least": 0.68},
        {"metric": "recall", "at_least": 0.75},
        {"metric": "macro_f1", "at_least": 0.88},
        {"metric": "loss", "at_most": 0.51},
        {"metric": "auc", "at_least": 0.84},
        {"metric": "accuracy_gain", "at_least": 0.002},
    ],
)
def test_an_undecided_claim_is_decided_by_the_rows_that_it_names_and_not_by_an_eighth(claim):
    table = confusion(57, 23, 4, 916, (1, 0))
    table |= {"loss": np.linspace(0, 1, 1000), "score": table["prediction"] * 1.0}
    table["baseline"] = np.r_[[0] * 5, table["prediction"][5:57], 1, table["prediction"][58:]]

    def answer(times):
        tiled = {name: np.tile(cells, times) for name, cells in table.items()}
        return evaluate(tiled, claim, loss_bound=1).claims[0]

    first = answer(1)
    assert first.verdict == answer(max(1, int(first.rows_needed / 8000))).verdict == "undecided"
    assert answer(int(first.rows_needed / 1000) + 1).verdict != "undecided"


def test_a_metric_without_a_denominator_is_not_applicable():
    result = evaluate(
        confusion(0, 8, 0, 92), {"metric": "precision", "class": "fraud", "at_least": 0}
    )
    for name in ("precision[fraud]", "macro_precision"):
        row = by_name(result)[name]
        assert (row.status, row.estimate, row.low, row.high) == ("not_applicable", None, None, None)
    assert by_name(result)["recall[fraud]"].estimate == 0
    answer = result.claims[0]
    assert (answer.verdict, answer.bound.value, result.passed) == ("undecided", None, False)
    assert "A constant prediction would do as well" in result.summary


def test_rows_of_one_class_certify_only_what_they_can():
    table = {"label": [0] * 50, "prediction": [0] * 50, "score": np.linspace(0, 0.4, 50)}
    names = [("recall", "at_least"), ("auc", "at_least"), ("false_positive_rate", "at_most")]
    result = evaluate(table, *({"metric": name, side: 0.1} for name, side in names))
    assert [claim.verdict for claim in result.claims] == ["undecided", "undecided", "holds"]


def test_a_claim_that_a_constant_would_meet_is_pointed_out():
    assert "would meet the claim" in evaluate(FRAUD, {"metric": "error", "at_most": 0.1}).summary
    assert "constant" not in evaluate(FRAUD, {"metric": "error", "at_most": 0.05}).summary


def test_pairing_sees_a_gain_that_two_intervals_hide():
    y, rows = np.arange(1000) % 2, np.arange(1000)
    table = {"label": y, "prediction": y ^ (rows < 200), "baseline": y ^ (rows < 215)}
    result = evaluate(table, {"metric": "accuracy_gain", "at_least": 0.005})
    assert (result.passed, result.claims[0].estimate) == (True, pytest.approx(0.015))
    assert by_name(result)["accuracy"].low < 0.785


def test_the_worst_group_and_the_gap():
    wrong = np.r_[np.arange(200) < 10, np.arange(100) < 40, np.arange(300) < 30]
    table = {"loss": wrong, "group": np.repeat(["eu", "us", "asia"], [200, 100, 300])}
    names = ["worst_group_loss", "loss_gap"]
    result = evaluate(table, *({"metric": name, "at_most": 0.5} for name in names))
    worst, gap = result.claims
    assert (worst.estimate, gap.estimate) == pytest.approx((0.4, 0.35))
    assert (worst.low, worst.high) == pytest.approx(
        (beta.ppf(0.05 / 3, 40, 61), beta.isf(0.05, 41, 60))
    )
    # Two separate limits would be wider.
    assert 0.35 < gap.high < beta.isf(0.025, 41, 60) - beta.ppf(0.025, 10, 191)
    assert 0.35 > gap.low > beta.ppf(0.05 / 6, 40, 61) - beta.isf(0.05 / 6, 11, 190)
    assert worst.worst_group == gap.worst_group == "us"
    assert "worst in group 'us'" in evaluate(table).summary


def test_a_group_without_the_class_keeps_the_worst_group_undecided():
    table = confusion(500, 0, 0, 500) | {"group": ["a"] * 999 + ["b"]}
    claim = {"metric": "worst_group_recall", "class": "fraud", "at_least": 0.5}
    result = evaluate(table, claim)
    assert (result.claims[0].verdict, result.claims[0].rows_needed) == ("undecided", None)
    assert "group 'b'" in result.summary
    assert by_name(result)["recall[fraud] in b"].status == "not_applicable"


def test_copies_within_a_cluster_add_nothing():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=150)
    table = {"label": y, "prediction": y ^ (rng.random(150) < 0.2), "baseline": rng.permutation(y)}
    table |= {"score": (rng.random(150) + y / 2) / 2, "group": np.arange(150) % 2}
    rows = rng.permutation(np.repeat(np.arange(150), rng.integers(1, 9, 150)))
    copied = evaluate({name: cells[rows] for name, cells in table.items()} | {"cluster": rows})
    for plain, clustered in zip(evaluate(table).metrics, copied.metrics, strict=True):
        assert clustered.estimate == pytest.approx(plain.estimate)
        if "auc" not in plain.metric:
            assert clustered.model_dump() == pytest.approx(plain.model_dump(), abs=1e-7)
    assert (copied.n, copied.clusters) == (len(rows), 150)


SPELLINGS = {
    "int": [0, 1],
    "float": [0.0, 1.0],
    "bool": [False, True],
    "text": ["0", "1"],
    "words": ["False", "True"],
    "decimals": ["0.0", "1.0"],
}


@pytest.mark.parametrize("label", SPELLINGS)
@pytest.mark.parametrize("prediction", ["int", "float", "bool"])
def test_a_class_is_the_same_however_it_is_typed(label, prediction):
    numbers = confusion(57, 23, 4, 916, (1, 0))
    for first, second in [(label, prediction), (prediction, label)]:
        table = {
            "label": np.array(SPELLINGS[first])[numbers["label"]],
            "prediction": np.array(SPELLINGS[second])[numbers["prediction"]],
        }
        claims = [
            {"metric": "recall", "class": c, "at_least": 0} for c in (None, 1, "1", True, "true")
        ]
        assert {claim.estimate for claim in evaluate(table, *claims).claims} == {57 / 80}


def test_a_claim_without_a_class_is_for_the_positive_label_or_else_the_mean():
    claim, three = (
        {"metric": "recall", "at_least": 0},
        {"label": [0, 1, 2], "prediction": [0, 1, 1]},
    )
    assert evaluate(FRAUD, claim, positive_label="fraud").claims[0].caption == "recall[fraud]"
    assert evaluate(three, claim).claims[0].caption == "macro_recall"


def test_a_stray_prediction_is_an_error_and_no_class_of_the_mean_recall():
    result = evaluate({"label": [0, 0, 1, 1], "prediction": ["0", "unsure", "1", "1"]})
    assert by_name(result)["macro_recall"].estimate == by_name(result)["accuracy"].estimate == 0.75
    assert by_name(result)["macro_f1"].estimate == pytest.approx((2 / 3 + 1 + 0) / 3)
    assert "false_positive_rate[unsure]" not in by_name(result)


def test_probabilities_and_thresholds_give_predictions():
    rng = np.random.default_rng(0)
    score, label = rng.random(200), rng.choice(["cat", "dog"], 200)
    plain = evaluate({"label": label, "prediction": np.where(score >= 0.5, "dog", "cat")})
    frame = pd.DataFrame({"y": label, "p_dog": score, "p_cat": 1 - score})
    columns = evaluate(frame, label="y", prediction=["p_dog", "p_cat"])
    cut = evaluate(frame, label="y", score="p_dog", positive_label="dog", threshold=0.5)
    assert columns.metrics == plain.metrics
    assert [row.estimate for row in cut.metrics[:-2]] == [row.estimate for row in plain.metrics]


def test_padding_must_be_named_and_is_then_left_out():
    table = {"label": [0, 1, 1, 0] + [-100] * 96, "prediction": [0, 1, 0, 1] + [-100] * 96}
    with refused("ambiguous", "label", 96):
        evaluate(table)
    plain = evaluate({name: cells[:4] for name, cells in table.items()})
    assert evaluate(table, ignore_padding=True).metrics == plain.metrics
    assert evaluate(table, ignore_padding=False).n == 100


def test_answers_that_are_nearly_all_distinct_still_have_an_accuracy():
    result = evaluate({"label": np.arange(3000), "prediction": np.arange(3000) // 2 * 2})
    assert {name: row.estimate for name, row in by_name(result).items()} == {
        "accuracy": 0.5,
        "error": 0.5,
    }
    assert "set `task`" in result.summary


@pytest.mark.parametrize(
    ("table", "fields", "doubt"),
    [
        ({"label": [0, 1] * 30, "score": [0.9, 0.1] * 30}, {}, "score of another class"),
        ({"label": [0, 1] * 4, "prediction": [-1, 1] * 4}, {}, "coded alike"),
        ({"label": [0, 1], "prediction": [0, 1]}, {}, "were held out"),
        ({"label": [0, 1] * 3, "score": [1, 2, 3, 4, 6, 5]}, {}, "constant prediction"),
        ({"label": [0, 1], "score": [1, 2]}, {}, "constant prediction"),
    ],
)
def test_a_doubtful_table_is_flagged(table, fields, doubt):
    assert doubt in evaluate(table, **fields).summary


def claim(metric, **fields):
    return {"claims": [{"metric": metric, "at_least": 0.5} | fields]}


PETS = {"y": ["cat", "dog"], "p": ["dog", "dog"], "n": [0, 1], "s": [0.2, 0.7], "z": [-2.5, 3.5]}
PETS |= {"caps": ["Cat", "dog"], "gap": [1, None], "third": [1 / 3, 1.0]}
PAIR = {"label": "y", "prediction": "p"}


NUMBERS = {"label": "z", "prediction": "s"}


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({}, ("required", "prediction", "'y', 'p'")),
        ({"prediction": "p"}, ("required", "label")),
        ({"label": "y", "prediction": "Y"}, ("same_data", "prediction")),
        (PAIR | {"baseline": "p"}, ("same_data", "baseline")),
        (PAIR | {"grade": "n"}, ("conflict", "grade")),
        ({"label": "y", "prediction": "q"}, ("unknown_name", "prediction", "'q'")),
        ({"label": "n", "prediction": "gap"}, ("missing_values", "prediction")),
        ({"label": "gap", "prediction": "n"}, ("missing_values", "label")),
        ({"label": "y", "prediction": "n"}, ("mismatch", "prediction")),
        ({"label": "y", "prediction": "caps"}, ("mismatch", "prediction", "'Cat'")),
        ({"label": "n", "prediction": "s"}, ("wrong_type", "prediction")),
        ({"label": "y", "score": "s"}, ("required", "positive_label")),
        ({"label": "y", "score": "s", "positive_label": "cow"}, ("unknown_name", "positive_label")),
        ({"label": "z", "score": "s"}, ("conflict", "score")),
        ({"loss": "z"}, ("out_of_range", "loss", "-2.5")),
        (NUMBERS | {"error_bound": 1}, ("out_of_range", "error_bound", "2.8")),
        ({"label": "third", "prediction": "n", "error_bound": 1 / 3}, ("premise", "error_bound")),
        (NUMBERS | {"baseline": "n"}, ("required", "error_bound")),
        (
            {"label": "z", "prediction": "gap", "unanswered": "worst"},
            ("missing_values", "prediction"),
        ),
        (NUMBERS | claim("accuracy"), ("conflict", "claims.0")),
        (NUMBERS | claim("mean_absolute_error"), ("required", "claims.0", "error_bound")),
        ({"label": "n", "score": "z"} | claim("brier"), ("wrong_type", "score")),
        (
            {"label": "n", "score": "z"} | claim("auc", **{"class": 0}),
            ("conflict", "claims.0.class"),
        ),
        (PAIR | claim("recal"), ("unknown_name", "claims.0.metric", "recall")),
        (PAIR | claim("recall"), ("required", "claims.0.class")),
        (PAIR | claim("recall", **{"class": "cow"}), ("unknown_name", "claims.0.class", "'cat'")),
        (PAIR | claim("accuracy", **{"class": "cat"}), ("conflict", "claims.0.class")),
        (PAIR | claim("accuracy", at_least=90), ("out_of_range", "claims.0", "90% as 0.9")),
        (PAIR | claim("accuracy", at_most=1), ("conflict", "claims.0")),
        (PAIR | claim("accuracy", group="eu"), ("required", "claims.0", "`group`")),
        (PAIR | {"group": "n"} | claim("accuracy", group="eu"), ("unknown_name", "claims.0.group")),
        (PAIR | claim("error_quantile"), ("required", "claims.0.quantile")),
        (PAIR | claim("auc"), ("required", "claims.0", "`score`")),
        (PAIR | {"claims": ["accuracy >= 0.5"] * 201}, ("too_many", "claims")),
    ],
)
def test_a_faulty_request_is_refused_with_its_cause(fields, fault):
    with refused(*fault):
        genbound.evaluate(PETS, **fields)


@pytest.mark.slow
@settings(max_examples=60)
@given(st.data())
def test_any_small_table_gives_ordered_limits_or_a_refusal(data):
    rows, draw = data.draw(st.integers(1, 6)), data.draw

    def column(*values):
        return draw(st.lists(st.sampled_from(values), min_size=rows, max_size=rows))

    values = draw(st.sampled_from([(0, 1), (0, 1, 2), (0.5, -3.0, 1e140)]))
    table = {name: column(*values) for name in ("label", "prediction", "baseline")}
    table |= {"score": column(0.0, 0.5, 1.0), "loss": column(0.0, 1e-320, 0.3, 1.0)}
    table |= {"group": column("a", "b", "c"), "cluster": column(7, 8, 9)}
    fields = {"loss_bound": 1, "delta": draw(st.sampled_from([1e-100, 0.05, 0.5, 0.999]))}
    if 0.5 in values:
        fields["error_bound"] = draw(st.sampled_from([4, 1e40]))
        del table["score"]
    else:
        fields["positive_label"] = table["label"][0]
    for name in draw(st.sets(st.sampled_from(["group", "cluster", "baseline"]))):
        del table[name]
    try:
        listed = evaluate(table, **fields).metrics
    except InvalidInput:
        return
    subjects = draw(st.lists(st.sampled_from(listed), max_size=3))
    side = draw(st.sampled_from(["at_least", "at_most"]))
    named = {"metric", "class_", "group", "quantile"}
    claims = [row.model_dump(include=named) | {side: 0.4} for row in subjects]
    for row in [*listed, *evaluate(table, *claims, **fields).claims]:
        assert row.metric in NAMES
        if row.high is not None and fields["delta"] < 0.5:
            assert row.low <= row.estimate + 1e-12 <= row.high + 2e-12


@pytest.mark.slow
def test_an_uploaded_file_is_gated_through_the_service(embedded, tmp_path):
    frame = pd.DataFrame(FRAUD).assign(risk=lambda rows: (rows.prediction == "fraud") * 0.8)
    frame.to_csv(tmp_path / "test.csv", index=False)
    claims = [{"metric": "recall", "class": "fraud", "at_least": 0.6}, "error <= 5%"]
    with genbound.Client(embedded.url) as client:
        table = {"dataset": client.upload(tmp_path / "test.csv").id}
        fields = {"table": table, "label": "label", "score": "risk", "positive_label": "fraud"}
        served = client.run("evaluate", **fields, prediction="prediction", claims=claims)
        chosen = client.run("choose-threshold", **fields, metric="precision", at_least=0.8)
    assert served.passed
    assert served.claims == evaluate(FRAUD, *claims).claims
    assert chosen.threshold == 0.8


@pytest.mark.slow
def test_a_result_survives_json_and_its_plots_show_the_intervals():
    y = np.arange(2000) % 40
    table = {"label": y, "prediction": np.where(y == 39, 0, y), "baseline": y // 2}
    result = evaluate(
        table | {"group": np.arange(2000) // 1000}, {"metric": "error", "at_most": 0.1}
    )
    assert EvaluateResult.model_validate_json(result.model_dump_json()) == result
    assert "class" in result.model_dump()["metrics"][0]
    plots = result.plots()
    assert list(plots) == ["claims", "metrics", "gains", "classes", "groups"]
    assert (len(plots["classes"].rows), plots["classes"].rows[0]) == (30, "39")
    assert plots["metrics"].series[0].low[0] == by_name(result)["accuracy"].low
    assert b"holds: error" in render(plots["claims"], "svg")


@pytest.mark.parametrize("clustered", [False, True])
def test_the_order_of_the_rows_and_the_names_of_the_columns_play_no_part(clustered):
    rng = np.random.default_rng(0)
    y, noise = rng.integers(6, size=600), rng.random(600)
    table = {"label": y, "prediction": np.where(noise < 0.8, y, rng.integers(6, size=600))}
    table |= {"score": ((y == 1) + 2 * rng.random(600)) / 3, "group": rng.integers(2, size=600)}
    table |= {"cluster": rng.integers(200, size=600)} if clustered else {}
    claims = "auc >= 0.7", "macro_f1 >= 0.8", "accuracy_gap <= 0.2"
    order, names = rng.permutation(600), {name: f"c{n}" for n, name in enumerate(reversed(table))}
    other = {new: table[old][order] for old, new in names.items()}
    first = evaluate(table, *claims, positive_label=1)
    second = evaluate(other, *claims, positive_label=1, **names)
    assert first.figures() == pytest.approx(second.figures(), rel=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("roles", [(), ("group",), ("group", "cluster"), ("group", "score")])
def test_the_estimate_of_memory_is_within_a_factor_of_two(roles):
    rng, rows = np.random.default_rng(0), 400_000
    columns = {"label": rng.integers(2, size=rows), "prediction": rng.integers(2, size=rows)}
    columns |= {"group": rng.integers(5, size=rows), "cluster": rng.integers(rows // 5, size=rows)}
    columns |= {"score": rng.random(rows)}
    table = {name: columns[name] for name in ("label", "prediction", *roles)}
    evaluate({name: cells[:2000] for name, cells in table.items()})
    tracemalloc.start()
    evaluate(table)
    used = tracemalloc.get_traced_memory()[1] + 8 * rows * len(table)
    tracemalloc.stop()

    def estimate(size):
        fields = {name: name for name in table} | {"table": {n: c[:size] for n, c in table.items()}}
        return operation.cost(operation.request.parse(fields)).peak_bytes

    assert 0.5 < (estimate(rows) - estimate(1)) / used < 2
