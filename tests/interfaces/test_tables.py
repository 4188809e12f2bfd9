"""From the file that people have to the right figure, through the API, the client and the shell."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from scipy.io import savemat

import genbound
from genbound import Client
from genbound.operations.catalogue import find_experiment
from genbound_service.cli import main
from genbound_workers import intake
from genbound_workers.settings import Settings
from genbound_workers.store import Store
from tests.refusals import refused

pytestmark = pytest.mark.slow

TRUTH = np.array(["cat", "dog"] * 50)
GUESS = np.array(["dog"] * 20 + list(TRUTH[20:]))
DUMP = pd.DataFrame(
    {
        "id": np.arange(100) * 7,
        "path": [f"images/{i}.png" for i in range(100)],
        "remark": ['blurred, "dark"\nand cropped', None] * 50,
        "label": TRUTH,
        "prediction": GUESS,
        "loss": (TRUTH != GUESS).astype(float),
    }
)
TEN_ERRORS = pytest.approx(genbound.bound("test-set", n=100, errors=10).value, rel=1e-3)


@pytest.fixture
def client(embedded, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Client(embedded.url) as opened:
        yield opened


@pytest.fixture
def shell(client):
    def run(line, status=0):
        ended = CliRunner(env={"GENBOUND_URL": client.url}).invoke(
            main, line, catch_exceptions=False
        )
        assert ended.exit_code == status, ended.output
        return json.loads(ended.stdout) if "--json" in line else " ".join(ended.output.split())

    return run


def test_one_upload_of_a_dump_gives_the_certificate(client, embedded):
    DUMP.to_csv("dump.csv", index=False)
    info = client.upload("dump.csv")
    listed = embedded.http.get(f"/v1/datasets/{info.id}").json()
    assert listed["rows"] == 100
    assert [(c["name"], c["type"], c["missing"]) for c in listed["columns"]][:3] == [
        ("id", "integer", 0),
        ("path", "text", 0),
        ("remark", "text", 50),
    ]
    assert client.preview(info.id, 2).rows[1] == [7, "images/1.png", None, "dog", "dog", 0]
    guesses, labels, losses = (
        {"dataset": info.id, "column": n} for n in ("prediction", "label", "loss")
    )
    assert client.run("certify", predictions=guesses, labels=labels).certificate.value == TEN_ERRORS
    assert client.run("certify", losses=losses).certificate.value == TEN_ERRORS
    with refused("ambiguous", "predictions", "'prediction'"):
        client.run("certify", predictions=info, labels=info)
    with refused("same_data", "labels"):
        client.run("certify", predictions=labels, labels={"dataset": info.id, "array": "y"})


def test_equal_values_under_other_names_or_types_are_other_uploads(client):
    ids = []
    for text in (
        "a,b\n1,0\n0,1\n",
        "b,a\n1,0\n0,1\n",
        "a,b\nTrue,0\nFalse,1\n",
        "a;b\r\n1;0\r\n0;1",
    ):
        Path("t.csv").write_text(text)
        ids.append(client.upload("t.csv").id)
    assert len(set(ids)) == 3
    assert ids[0] == ids[3]
    assert client.preview(ids[2]).rows == [[True, 0], [False, 1]]


def test_the_client_tells_one_object_from_two_equal_ones(client):
    for size in (100, 5000):
        labels = np.arange(size) % 3
        with refused("same_data", "labels"):
            client.run("certify", predictions=labels, labels=labels)
        perfect = client.run("certify", predictions=labels.copy(), labels=labels).certificate
        assert perfect.value == pytest.approx(1 - 0.05 ** (1 / size), rel=1e-3)
    column = DUMP[["label"]]
    with refused("same_data", "labels"):
        client.run("certify", predictions=column, labels=column)
    assert client.run("certify", predictions=column.copy(), labels=column).certificate.value < 0.03
    with refused("missing_values", "losses"):
        client.run("certify", losses=[np.ma.array([0.0], mask=True)])


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, dict])
@pytest.mark.parametrize("copies", [1, 20])
def test_a_table_in_memory_gives_what_the_library_gives(client, embedded, make, copies):
    columns = {"label": TRUTH.tolist() * copies, "guess": GUESS.tolist() * copies}
    fields = {"label": "label", "prediction": "guess"}
    expected = genbound.run("evaluate", table=columns, **fields).summary
    job = embedded.submit("evaluate", {"table": columns, **fields})
    assert client.result(job["id"]).summary == expected
    assert client.run("evaluate", table=make(columns), **fields).summary == expected


def test_the_shell_picks_and_joins_columns(shell):
    DUMP[["id", "label"]].to_csv("truth.csv", index=False)
    DUMP[["id", "prediction"]][::-1].to_parquet("guess.parquet", index=False)
    DUMP["loss"].to_csv("losses.csv", index=False, header=False)
    assert "label text" in shell("upload truth.csv")
    pair = "run certify predictions=@guess.parquet:prediction labels=@truth.csv:label"
    assert "two orders" in shell(pair, status=1)
    for line in (f"{pair} predictions.on=id", "run certify losses=@losses.csv"):
        assert shell(f"{line} --json")["result"]["certificate"]["value"] == TEN_ERRORS
    joined = (
        "table=@truth.csv table.join=@guess.parquet table.on=id label=label prediction=prediction"
    )
    expected = genbound.run("evaluate", table=DUMP, label="label", prediction="prediction")
    assert shell(f"run evaluate {joined} --json")["result"]["summary"] == expected.summary


def test_losses_that_start_with_0_are_counted_once_the_shell_says_that_it_is_no_header(shell):
    np.savetxt("losses.csv", [0] * 90 + [1] * 10, "%d")
    line = "run certify losses=@losses.csv"
    assert "Write it as --read header=" in shell(line, status=1)
    answer = shell(f"{line} --read header=false --json")
    assert answer["result"]["certificate"]["value"] == TEN_ERRORS


def test_scores_may_be_infinite_and_of_unequal_length(client, shell):
    Path("long.csv").write_text(
        "score,is_member\ninf,True\n2,True\n0.5,True\n1,False\n-inf,False\n"
    )
    Path("wide.csv").write_text("in,out\ninf,1\n2,-inf\n0.5,\n")
    for fields in (
        "scores=@long.csv:score is_member=@long.csv:is_member",
        "member_scores=@wide.csv:in nonmember_scores=@wide.csv:out",
    ):
        answer = shell(f"run membership-audit {fields} higher_is_member=true --json")
        assert answer["result"]["auc"] == pytest.approx(5 / 6)
    scores = {"member_scores": [np.inf, 2, 0.5], "nonmember_scores": np.array([1, -np.inf])}
    assert client.run("membership-audit", **scores, higher_is_member=True).auc == pytest.approx(
        5 / 6
    )


def test_a_model_matches_columns_by_name_and_says_what_it_dropped(client):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 3)), columns=["a", "b", "c"])
    frame["kind"] = np.where(frame["a"] > 0, "up", "down")
    train, test = frame[:400].copy(), frame[400:]
    train.loc[:6, "b"] = None
    train.to_csv("train.csv", index=False, na_rep="?")
    test[["kind", "c", "b", "a"]].to_excel("test.xlsx", index=False)
    data, held_out = (
        {"dataset": client.upload("train.csv").id, "label": "kind"},
        client.upload("test.xlsx"),
    )
    with refused("missing_values", "train", "'b'", 7, "row 2"):
        client.run("sparse-train", train=data, atoms=6)
    trained = client.run(
        "sparse-train", train=data, test=held_out, missing="drop", atoms=6, epochs=20
    )
    assert "7 of the rows of `train`" in trained.summary
    assert trained.certificate.value < 0.25
    for samples in (held_out, test[["c", "a", "kind", "b"]]):
        predicted = client.run("predict", model=trained.model, samples=samples).predictions
        assert (predicted == test["kind"]).mean() > 0.85


def test_a_matlab_dictionary_of_column_atoms_can_be_turned(shell):
    savemat("d.mat", {"D": np.eye(3)[:, :2], "Y": np.eye(3)[:, ::2]})
    fields = "samples=@d.mat:y dictionary=@d.mat:D samples.transpose=true dictionary.transpose=true"
    codes = shell(f"run sparse-encode {fields} l1=0.25 --json")["result"]["codes"]["dataset"]
    shell(f"download {codes} -o codes.npy")
    assert np.load("codes.npy").tolist() == [[0.75, 0], [0, 0]]


def test_a_table_that_version_0_1_stored_keeps_its_arrays_and_gains_its_columns(tmp_path):
    settings = Settings(data_dir=tmp_path)
    store = Store(settings)
    shutil.copytree(
        Path(__file__).parents[1] / "fixtures/tables-1", tmp_path / "owners/default/uploads"
    )
    found = {info.filename: info for info in store.datasets("default").uploads()}
    assert [column.name for column in found["named.csv"].columns] == ["width", "mass", "kind"]

    def taken(file, **choice):
        samples = {"dataset": found[file].id, **choice}
        fields = {"samples": samples, "dictionary": [[1, 0]], "l1": 0.1}
        request = intake.prepare(store, settings, "default", "sparse-encode", fields).request
        return request.samples.dense().tolist()

    for file in found:
        assert taken(file) == taken(file, array="x") == [[0.5, 4], [1.5, 31.5]]
    assert taken("named.csv", columns=["mass", "width"]) == [[4, 0.5], [31.5, 1.5]]
    assert taken("bare.csv", columns=[0, 2]) == [[7, 4], [9, 31.5]]


@pytest.mark.parametrize("local", [True, False])
def test_the_library_and_the_client_take_a_path_and_name_the_usual_slips(client, local):
    run, file = genbound.run if local else client.run, Path("dump.csv")
    DUMP.to_csv(file, index=False)
    found = run("certify", losses={"dataset": file, "column": "loss"})
    assert found.certificate.value == TEN_ERRORS
    assert run("evaluate", table=file, label="label", prediction="prediction").n == 100
    with refused("wrong_type", "table", "Path"):
        run("evaluate", table="dump.csv", label="label", prediction="prediction")
    with refused("wrong_type", "model", "`.model`"):
        run("predict", model=found, samples=[[1.0]])
    with refused("wrong_type", "train"):
        run("self-certify", train=(np.eye(4), np.arange(4)))


def test_results_for_each_row_download_with_their_ids_and_stay_text_in_a_spreadsheet(client, shell):
    rows = {"b": [0.3, 0.9], "photo": ["=1+1", "x.png"], "a": [0.8, 0.2]}
    pd.DataFrame(rows).to_csv("new.csv", index=False)
    model = find_experiment("predict").example["model"] | {"columns": ["a", "b"]}
    job = client.wait(client.submit("predict", model=model, samples=Path("new.csv")))
    per_row = client.result(job).per_row
    assert per_row.select([0, 1]).to_pydict() == {
        "photo": rows["photo"],
        "prediction": ["wide", "tall"],
    }
    shell(f"download {job.result['per_row']['dataset']} -o remote.csv")
    Path("request.json").write_text(json.dumps({"model": model}))
    shell("run predict --local --request request.json samples=@new.csv --save here")
    assert Path("remote.csv").read_text() == Path("here/per_row.csv").read_text()
    assert pd.read_csv("remote.csv").photo.tolist() == ["'=1+1", "x.png"]


def test_a_dictionary_keeps_its_columns_names_wherever_it_travels(client, shell):
    samples = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 4)), columns=list("wxaz"))
    learned = client.submit("dictionary-learn", samples=samples, atoms=3, l1=0.1, steps=20)
    result, stored = client.result(learned), client.job(learned.id).result["dictionary"]
    shell(f"download {stored['dataset']} -o atoms.csv")
    fields = {"samples": samples[list("zaxw")], "l1": 0.1, "perturbation": 0.01}
    in_order = genbound.run(
        "sparse-stability", **fields | {"samples": samples}, dictionary=result.dictionary
    )
    assert in_order.per_row["radius"].to_pylist() == in_order.radius.tolist()
    for dictionary in (result.dictionary, result.model["dictionary"], Path("atoms.csv")):
        for run in (genbound.run, client.run):
            found = run("sparse-stability", **fields, dictionary=dictionary)
            np.testing.assert_allclose(found.radius, in_order.radius, rtol=1e-6)


def test_the_service_says_which_columns_are_ids_and_how_many_rows_a_join_matches(client, embedded):
    first = client.upload(DUMP).id
    second = client.upload(pd.DataFrame({"file": DUMP.path[:9:-1], "truth": TRUTH[:9:-1]})).id
    found = client.ids(first, join=second)
    assert found.ids == ["id", "path"]
    best = found.matches[0]
    assert (best.on, best.join_on, best.matched, best.usable) == ("path", "file", 90, False)
    chosen = {"join": second, "on": "id", "join_on": "file"}
    [match] = embedded.http.get(f"/v1/datasets/{first}/ids", params=chosen).json()["matches"]
    assert match["matched"] == 0
    path = next(column for column in client.dataset(first).columns if column.name == "path")
    assert "images/0.png" in path.not_numbers


def test_the_service_names_the_columns_of_a_joined_or_stacked_table(client, embedded):
    DUMP[["id", "label"]].to_csv("a.csv", index=False)
    DUMP[["label", "id", "loss"]][::-1].to_csv("b.csv", index=False)
    first, second = (client.upload(Path(name)).id for name in ("a.csv", "b.csv"))

    def ask(**query):
        return embedded.http.get(f"/v1/datasets/{first}/columns", params=query).json()

    joined, stacked = ask(join=second, on="id"), ask(stack=second)
    assert [each["name"] for each in joined["columns"]] == ["id", "label#1", "label#2", "loss"]
    assert [each["name"] for each in stacked["columns"]] == ["file", "id", "label", "loss"]
    assert (joined["rows"], stacked["rows"], stacked["label"]) == (100, 200, "label")
    assert ask(join=second)["errors"][0]["code"] == "required"
    assert ask(stack="0" * 32)["status"] == 404


def test_an_answer_names_this_requests_file_and_sheet_not_an_earlier_equal_one(client):
    for name, sheet in [("may.xlsx", "Old"), ("june.xlsx", "New")]:
        DUMP[["label", "prediction"]].to_excel(name, sheet_name=sheet, index=False)
    for name, sheet in [("may.xlsx", "Old"), ("june.xlsx", "New"), ("may.xlsx", "Old")]:
        job = client.submit("evaluate", table=Path(name), label="label", prediction="prediction")
        assert client.wait(job).request["table"]["filenames"] == [f"{name}, sheet {sheet}"]
        report = client.report(job)
        assert f"{name}, sheet {sheet}" in report
        assert ("may.xlsx" in report) != ("june.xlsx" in report)


def test_the_shell_keeps_names_that_look_like_numbers_and_long_names_whole(shell):
    long = "a very long name, " * 12
    table = pd.DataFrame({"1.10": TRUTH, "1.1": GUESS, long + "x": GUESS, long + "y": TRUTH})
    table.to_parquet("t.parquet")
    named = "predictions=@t.parquet predictions.column=1.1 labels=@t.parquet labels.column=1.10"
    by_long_names = f"predictions=@t.parquet 'predictions.column={long}x' labels=@t.parquet:1.10"
    for fields in (named, by_long_names):
        answer = shell(f"run certify --local --json {fields}")
        assert answer["result"]["certificate"]["value"] == TEN_ERRORS


def test_a_split_of_pandas_data_keeps_its_index_through_the_client(client):
    rows = DUMP.assign(size=np.arange(100) % 2 + np.linspace(0, 0.1, 100)).sample(
        80, random_state=0
    )
    train = {"x": rows[["size"]], "y": rows.label.sort_index()}
    for run in (genbound.run, client.run):
        model = run("self-certify", train=train).model
        found = run("predict", model=model, samples=rows[["size"]], labels=rows.label)
        assert found.error == 0
        assert found.per_row["index"].to_pylist() == rows.index.tolist()
