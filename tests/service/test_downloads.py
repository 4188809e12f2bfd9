import io
from email.message import EmailMessage

import numpy as np
import pytest

from genbound.operations.catalogue import find_bound, find_experiment

pytestmark = pytest.mark.slow


def filename(response):
    message = EmailMessage()
    # A browser prefers `filename*`, which comes last.
    kind, *_, name = response.headers["content-disposition"].split("; ")
    message["content-disposition"] = f"{kind}; {name}"
    return message.get_filename()


@pytest.mark.parametrize(
    ("uploaded", "expected"),
    [
        ("scores.npy", "scores-x.csv"),
        ("größe 2024.npy", "größe_2024-x.csv"),
        ("../a;b=c'\u202egpj.npy", "a_b_c__gpj-x.csv"),
    ],
)
def test_an_array_is_named_after_its_file(embedded, uploaded, expected):
    file = io.BytesIO()
    np.save(file, [float(ord(letter)) for letter in uploaded])
    dataset = embedded.http.post("/v1/datasets", files={"file": (uploaded, file)})
    answer = embedded.http.get(dataset.headers["location"] + "/arrays/x?format=csv")
    assert filename(answer) == expected


@pytest.mark.parametrize("layout", ["plain", "Fortran order", "big-endian"])
def test_an_npy_upload_is_stored_whole_whether_it_is_moved_or_rewritten(embedded, layout):
    values = np.random.default_rng(len(layout)).random((50, 40))
    forms = {"Fortran order": np.asfortranarray(values), "big-endian": values.astype(">f8")}
    file = io.BytesIO()
    np.save(file, forms.get(layout, values))
    dataset = embedded.http.post("/v1/datasets", files={"file": ("a.npy", file)}).json()["id"]
    answer = embedded.http.get(f"/v1/datasets/{dataset}/arrays/x?format=npy")
    assert np.array_equal(np.load(io.BytesIO(answer.content)), values)
    stored = list(embedded.log.parent.glob(f"data/**/uploads/{dataset}/*"))
    assert (len(stored), len({each.stat().st_mode for each in stored})) == (2, 1)


def test_a_sweep_and_a_plot_are_named_after_their_operations(embedded):
    sweep = find_bound("cmi").sweep_example
    table = embedded.http.post("/v1/bounds/cmi/sweep?format=csv", json=sweep)
    assert filename(table) == "cmi-sweep.csv"
    job = embedded.submit("membership-audit", find_experiment("membership-audit").example, wait=60)
    picture = embedded.http.get(f"/v1/jobs/{job['id']}/plots/roc")
    assert filename(picture) == f"membership-audit-{job['id'][:8]}-roc.svg"
