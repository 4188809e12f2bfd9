import pytest

from genbound.bounds.sweeps.plot import plot_bound
from genbound.operations.catalogue import find_bound, names

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", names("bounds"))
def test_every_example_gives_the_librarys_plot(embedded, name):
    example = find_bound(name).example
    served = embedded.http.post(f"/v1/bounds/{name}/plot", json=example).json()
    assert served == plot_bound(name, **example).model_dump()


def test_a_plot_comes_as_a_picture_or_gives_its_reason(embedded):
    def plot(n, **params):
        body = {"n": n, "empirical_risk": 0.02, "kl": 20_000}
        return embedded.http.post("/v1/bounds/pac-bayes/plot", json=body, params=params)

    assert "your answer: 0.342" in plot(60_000, format="svg", along="kl").text
    assert plot(60_000, along="subspace").json()["errors"][0]["field"] == "along"
    assert "Use n ≥ 8" in plot(7).json()["reason"]
    refused = plot(7, format="png")
    assert refused.status_code == 422
    assert "Use n ≥ 8" in refused.json()["detail"]
