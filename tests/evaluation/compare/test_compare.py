"""`compare` on long tables, wide ones and logs, through the library, the command and HTTP."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import genbound
from genbound.evaluation.compare.result import CompareResult
from genbound_service.cli import main
from tests.files.logs import inspect_log
from tests.refusals import refused

SKILLS = {"large": 0.9, "medium": 0.66, "twin": 0.64, "small": 0.3}
WIDE = pd.DataFrame(
    np.random.default_rng(0).random((300, 4)) < [*SKILLS.values()], columns=[*SKILLS]
)
LONG = WIDE.astype(float).reset_index(names="q").melt("q", var_name="name", value_name="ok")
NAMED = {"model": "name", "item": "q", "grade": "ok"}
EXPECTED = genbound.compare(WIDE, models=[*SKILLS])


def pairs(result):
    return {(each.better, each.worse) for each in result.pairs}


def write_logs(folder, names=tuple(SKILLS)):
    paths = [folder / f"{column}.json" for column in SKILLS]
    for path, column, name in zip(paths, SKILLS, names, strict=True):
        path.write_text(json.dumps(inspect_log([["IC"[ok]] for ok in WIDE[column]], name)))
    return paths


def test_it_ranks_the_models_and_leaves_the_twins_open():
    ranks = {each.name: (each.best_rank, each.worst_rank) for each in EXPECTED.models}
    assert ranks == {"large": (1, 1), "medium": (2, 3), "twin": (2, 3), "small": (4, 4)}
    assert len(EXPECTED.pairs) == 5
    assert all(each.low < SKILLS[each.name] < each.high for each in EXPECTED.models)
    assert [each.items_needed is None for each in EXPECTED.models] == [True, False, True, True]
    assert "large is the best" in EXPECTED.summary.split("\n")[0]
    assert CompareResult.model_validate_json(EXPECTED.model_dump_json()) == EXPECTED
    (series,) = EXPECTED.plots()["leaderboard"].series
    assert series.low == [each.low for each in EXPECTED.models]


def test_the_shape_and_order_of_the_table_change_nothing():
    assert genbound.compare(LONG.sample(frac=1, random_state=0), **NAMED) == EXPECTED
    assert genbound.compare(WIDE[::-1], models=[*SKILLS][::-1]) == EXPECTED


def test_repeated_answers_are_averaged_and_add_no_evidence():
    result = genbound.compare(pd.concat([LONG] * 5), **NAMED)
    assert (result.models, result.pairs, result.items) == (EXPECTED.models, EXPECTED.pairs, 300)
    assert "1,200" in result.warnings[0]


def test_scores_need_their_bound():
    with refused("required", "grade_bound"):
        genbound.compare(WIDE * 10, models=[*SKILLS])
    scaled = genbound.compare(WIDE * 10, models=[*SKILLS], grade_bound=10)
    assert pairs(scaled) == pairs(EXPECTED)
    assert scaled.models[0].low == pytest.approx(10 * EXPECTED.models[0].low)


@pytest.mark.parametrize("absent", [False, True])
def test_a_missing_grade_is_a_question(absent):
    lost = (LONG.name == "large") & (LONG.q < 200)
    table = LONG[~lost] if absent else LONG.assign(ok=LONG.ok.mask(lost))
    with refused("missing_values", "unanswered", "large", 200):
        genbound.compare(table, **NAMED)
    worst, common = (genbound.compare(table, **NAMED, unanswered=u) for u in ("worst", "common"))
    assert worst.models == genbound.compare(LONG.assign(ok=LONG.ok.mask(lost, 0)), **NAMED).models
    assert common.models == genbound.compare(WIDE[200:], models=[*SKILLS]).models
    assert (worst.items, common.items) == (300, 100)
    assert worst.warnings != common.warnings


def test_where_chooses_the_items():
    table = LONG.assign(part=np.where(LONG.q < 100, "math", "other"))
    chosen = genbound.compare(table, **NAMED, where={"part": "math"})
    assert chosen == genbound.compare(WIDE[:100], models=[*SKILLS])


@pytest.mark.parametrize("shape", ["wide", "long"])
def test_copies_of_a_few_items_certify_no_more_than_those_items(shape):
    few, text = np.arange(600) % 30, [f"text {each % 30}" for each in range(600)]
    table, named = WIDE.iloc[few].reset_index(drop=True).assign(x=text), {"models": [*SKILLS]}
    if shape == "long":
        table = table.reset_index(names="q").melt(["q", "x"], var_name="name", value_name="ok")
        named = NAMED
    honest, guarded = (
        genbound.compare(WIDE[:30], models=[*SKILLS]),
        genbound.compare(table, **named),
    )
    trusted = genbound.compare(table, **named, independent_rows=True)
    assert pairs(guarded) == pairs(honest) < pairs(trusted)
    assert guarded.withheld_pairs == len(trusted.pairs) - len(honest.pairs)
    assert guarded.models[0].low == pytest.approx(honest.models[0].low)
    assert "'x'" in guarded.summary
    clustered = genbound.compare(table, **named, cluster="x")
    assert (pairs(clustered), clustered.clusters, clustered.withheld_pairs) == (
        pairs(honest),
        30,
        0,
    )


def test_columns_that_describe_a_model_or_an_answer_raise_no_doubt():
    rng = np.random.default_rng(0)
    table = LONG.assign(size=LONG.name.str.len(), tokens=rng.integers(40, size=1200) + 50 * LONG.ok)
    assert genbound.compare(table.assign(part=LONG.q % 5), **NAMED) == EXPECTED


def test_an_order_that_depends_on_what_counts_once_is_withheld_until_per_is_given():
    user = np.repeat(np.arange(400), np.where(np.arange(400) < 300, 1, 12))
    table = {"light": user < 300, "heavy": user >= 300, "user": user}
    named = {"models": ["light", "heavy"], "cluster": "user"}
    open_question = genbound.compare(table, **named)
    assert (open_question.pairs, open_question.withheld_pairs) == ([], 1)
    assert "`per`" in open_question.summary
    assert pairs(genbound.compare(table, **named, per="cluster")) == {("light", "heavy")}
    by_row = genbound.compare(table, **named, per="row", largest_cluster=12)
    assert pairs(by_row) == {("heavy", "light")}
    with refused("required", "largest_cluster", 12):
        genbound.compare(table, **named, per="row")


@pytest.mark.parametrize(
    ("table", "fields", "code", "field"),
    [
        (LONG, {"model": "name", "grade": "ok"}, "required", "item"),
        (LONG, NAMED | {"models": ["q", "ok"]}, "conflict", "model"),
        (LONG[:300], NAMED, "too_few", "model"),
        (LONG, NAMED | {"model": "q", "item": "name"}, "too_many", "model"),
        (LONG, NAMED | {"cluster": "name"}, "mismatch", "cluster"),
        (LONG.assign(q=LONG.index), NAMED | {"unanswered": "common"}, "too_few", "unanswered"),
        (WIDE, {"models": ["large", "large"]}, "same_data", "models.1"),
        (WIDE, {"models": ["large", "huge"]}, "unknown_name", "models.1"),
        (WIDE, {"models": [*SKILLS], "per": "cluster"}, "required", "cluster"),
    ],
)
def test_a_request_that_cannot_be_ranked_is_refused(table, fields, code, field):
    with refused(code, field):
        genbound.compare(table, **fields)


def test_the_command_ranks_logs_and_writes_a_report_and_a_plot(tmp_path):
    report, plot = tmp_path / "ranking.html", tmp_path / "ranking.svg"
    arguments = [*write_logs(tmp_path), "--json", "--report", report, "--plot", plot]
    run = CliRunner().invoke(main, ["compare", *map(str, arguments)])
    assert CompareResult.model_validate_json(run.stdout) == EXPECTED
    assert "large is the best" in report.read_text()
    assert "<svg" in plot.read_text()


def test_files_without_a_column_of_models_are_the_models(tmp_path):
    for name, rows in LONG.groupby("name"):
        rows[["q", "ok"]].to_csv(tmp_path / f"{name}.csv", index=False)
    files = map(str, tmp_path.iterdir())
    run = CliRunner().invoke(main, ["compare", *files, "--item", "q", "--grade", "ok", "--json"])
    assert json.loads(run.stdout)["models"][0] == EXPECTED.models[0].model_dump() | {
        "name": "large.csv"
    }


def test_two_runs_of_one_model_are_not_pooled_in_silence(tmp_path):
    first, *others = write_logs(tmp_path, ["a", "b", "b", "c"])
    table = {"dataset": first, "stack": others}
    with refused("ambiguous", "model", "'b'"):
        genbound.compare(table)
    assert [len(genbound.compare(table, model=m).models) for m in ("file", "model")] == [4, 3]


def test_logs_of_different_questions_with_the_same_ids_get_a_warning(tmp_path):
    first, second, *_ = write_logs(tmp_path)
    second.write_text(second.read_text().replace("question", "riddle"))
    (warning,) = genbound.compare({"dataset": first, "stack": [second]}).warnings
    assert "'input'" in warning


@pytest.mark.slow
def test_uploaded_logs_are_ranked_by_the_service(embedded, tmp_path):
    with genbound.Client(embedded.url) as client:
        first, *others = (client.upload(path).id for path in write_logs(tmp_path))
        assert client.run("compare", table={"dataset": first, "stack": others}) == EXPECTED


@pytest.mark.parametrize("described", ["large", "small"])
def test_a_column_that_only_one_of_the_files_has_is_suspected_and_can_be_the_cluster(
    tmp_path, described
):
    repeated = WIDE.head(20).loc[np.repeat(np.arange(20), 15)].reset_index(names="story")
    for name in SKILLS:
        columns = [name, "story"] if name == described else [name]
        rows = repeated[columns].rename(columns={name: "ok"})
        rows.to_csv(tmp_path / f"{name}.csv", index_label="q")
    first, *others = sorted(tmp_path.iterdir())
    fields = {"table": {"dataset": first, "stack": others}, "item": "q", "grade": "ok"}
    doubted, clustered = genbound.compare(**fields), genbound.compare(**fields, cluster="story")
    assert doubted.withheld_pairs
    assert pairs(doubted) == pairs(clustered)
    assert clustered.clusters == 20


def test_an_item_without_a_cluster_is_refused():
    with refused("missing_values", "cluster", 10):
        genbound.compare(LONG.assign(c=(LONG.q // 5).where(LONG.q >= 10)), **NAMED, cluster="c")


def test_a_whole_prompt_can_name_the_item():
    prompts = LONG.assign(q="Read the passage. " * 20 + LONG.q.astype(str))
    assert pairs(genbound.compare(prompts, **NAMED)) == pairs(EXPECTED)
