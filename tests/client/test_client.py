import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import genbound
from genbound import AsyncClient, Client, InvalidInput
from genbound.errors import Conflict, NotFound, NumericalError, Unavailable
from genbound.operations.catalogue import find_experiment
from tests import jobs
from tests.cluster import free_port, until
from tests.pages import Page
from tests.refusals import refused
from tests.sparse.solver.optimality import random_problem


@pytest.fixture
def client(embedded):
    with Client(embedded.url) as opened:
        yield opened


def test_the_public_names():
    assert all(hasattr(genbound, name) for name in genbound.__all__)
    blocking, awaited = ({n for n in dir(kind) if n[0] != "_"} for kind in (Client, AsyncClient))
    assert blocking ^ awaited == {"close", "aclose"}
    assert "fields" in inspect.signature(Client.run).parameters


@pytest.mark.parametrize("form", [np.asarray, np.float32, csr_array, pd.DataFrame, list])
def test_arrays_go_in_and_come_out(client, form):
    samples, dictionary = random_problem(500, 12, 16)
    samples = samples.astype(np.float32).astype(float)
    result = client.run("sparse-encode", samples=form(samples), dictionary=dictionary, l1=0.1)
    assert isinstance(result, find_experiment("sparse-encode").result)
    assert (result.codes != genbound.sparse.encode(samples, dictionary, 0.1).codes).nnz == 0


def test_a_large_array_is_uploaded_once(client, embedded):
    samples, dictionary = random_problem(500, 12, 16, seed=1)
    before = len(embedded.events("data set stored"))
    for l1 in (0.1, np.float64(0.2)):
        client.run("sparse-encode", samples=samples, dictionary=dictionary, l1=l1)
    assert len(embedded.events("data set stored")) == before + 1


def test_a_trained_model_comes_back_as_arrays_and_goes_in_again(client):
    x = np.random.default_rng(0).normal(size=(900, 4))
    y = pd.Series(np.where(x[:, 0] > 0, "<b>up</b>", "down"))
    trained = client.run("sparse-train", train={"x": x, "y": y}, atoms=6, epochs=10)
    assert trained.model["dictionary"].shape == (6, 4)
    predicted = client.run("predict", model=trained.model, samples=x).predictions
    assert (predicted == y).mean() > 0.9
    page = trained._repr_html_()
    assert "6 × 4 array of float64" in page
    assert "&lt;b&gt;up" in page
    assert "<b>up" not in page


def test_bounds_sweeps_and_searches_match_the_library(client):
    assert client.bound("cmi", n=np.int64(1000), cmi=5) == genbound.bound("cmi", n=1000, cmi=5)
    grid = {"n": np.array([10, 100])}
    assert client.sweep("cmi", grid, cmi=5).value == genbound.sweep_bound("cmi", grid, cmi=5).value
    assert client.solve("cmi", 0.11, cmi=5) == genbound.solve_bound("cmi", 0.11, cmi=5)


def test_files_and_data_sets(client, tmp_path):
    path = tmp_path / "données.csv"
    path.write_text("id;size;kind\n7;0,5;=cat\n9;1,5;dog\n")
    info = client.upload(path, label="kind", drop=["id"], header=True)
    assert (info.filename, client.download(info.id).tolist()) == (path.name, [[0.5], [1.5]])
    assert client.export(info.id, "y", "csv") == b'"\'=cat"\n"dog"\n'
    arrays = client.upload({"x": [[0.5], [1.5]], "y": ["=cat", "dog"]}).arrays
    assert [each.digest for each in arrays.values()] == [a.digest for a in info.arrays.values()]
    client.delete_dataset(info.id)
    with pytest.raises(NotFound):
        client.dataset(info.id)


def test_errors_carry_the_services_message(client):
    with refused("out_of_range", "cmi", "finite"):
        client.bound("cmi", n=10, cmi=float("nan"))
    with pytest.raises(NumericalError, match="row 0"):
        client.run("sparse-encode", samples=[[0.3, 1]], dictionary=[[1, 0], [1, 1e-11]], l1=1e-30)
    with pytest.raises(NotFound):
        client.job("../datasets")
    address = f"127.0.0.1:{free_port()}"
    with (
        Client(address, patience=0.1) as lonely,
        pytest.raises(Unavailable, match="genbound serve"),
    ):
        lonely.jobs()


def test_waiting_shows_progress_and_respects_a_timeout_and_a_cancel(embedded, capsys):
    name, fields = jobs.slow(100, seed=7)
    with Client(embedded.url, progress=True) as client:
        job = client.submit(name, **fields)
        with pytest.raises(TimeoutError):
            client.wait(job, timeout=0.3)
        client.cancel(job)
        with pytest.raises(Conflict, match="cancelled"):
            client.result(job)
    assert "dictionary-learn" in capsys.readouterr().err


@pytest.mark.slow
def test_it_polls_through_a_restart_and_never_submits_again(cluster, monkeypatch):
    monkeypatch.setattr("genbound.client.calls._POLL_SECONDS", 0.2)
    service = cluster.service("redis")
    name, fields = jobs.slow(0.1)
    # The job cannot end before the restart, however fast or busy the machine is.
    service.worker.pause()
    with Client(service.url) as client, ThreadPoolExecutor() as pool:
        running = pool.submit(client.run, name, **fields)
        # Only a poll shows that the answer to the submit has reached the client.
        until(lambda: 'route="get_job"' in service.http.get("/metrics").text, 60)
        service.kill()
        service.start().alive()
        until(lambda: 'route="get_job"' in service.http.get("/metrics").text, 60)
        service.worker.resume()
        assert running.result(100).dictionary.shape == (50, 64)
    metrics = service.http.get("/metrics").text
    assert 'route="get_job"' in metrics
    assert 'route="run"' not in metrics


def test_the_async_client_runs_jobs_side_by_side(embedded):
    samples, dictionary = random_problem(300, 5, 10)

    async def both():
        async with AsyncClient(embedded.url) as client:
            fields = {"samples": samples, "dictionary": dictionary}
            runs = (client.run("sparse-encode", **fields, l1=l1) for l1 in (0.1, 0.5))
            return await asyncio.gather(*runs)

    loose, tight = asyncio.run(both())
    assert loose.codes.nnz > tight.codes.nnz > 0


def test_a_batch_and_a_poll_keep_each_error_in_its_place(client):
    good, bad = client.batch([("cmi", {"n": 1000, "cmi": 5}), ("cmi", {"n": 0, "cmi": 5})])
    assert (good.value, type(bad)) == (pytest.approx(0.1), InvalidInput)
    name, fields = jobs.quick()
    ended, absent = client.poll([client.submit(name, **fields), "0" * 32], wait=60)
    assert (ended.state, type(absent)) == ("succeeded", NotFound)


def test_a_report_names_its_inputs_and_needs_no_other_file(client, tmp_path):
    np.save(path := tmp_path / "<i>members.npy", np.linspace(0.2, 1.2, 300))
    upload, others = client.upload(path), np.linspace(0, 1, 300)
    job = client.submit(
        "membership-audit", member_scores=upload, nonmember_scores=others, higher_is_member=True
    )
    page = Page(client.report(job))
    assert page.addresses
    assert all(address.startswith("data:image/svg+xml") for address in page.addresses)
    summary = client.result(job).summary.replace("`", "").splitlines()
    for words in (*summary, path.name, upload.id, job.id):
        assert words in page.text
    client.delete_dataset(upload.id)
    assert upload.id in client.report(job)
