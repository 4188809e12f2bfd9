"""Writes a small store, and its answers, for later versions to open.

Run it once for each new format: `python -m scripts.write_store_fixture`. Never rewrite an old one.
"""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.sparse import csr_array

from genbound import Client
from genbound_workers.store import FORMAT
from tests import jobs
from tests.cluster import Cluster


def fill(client: Client) -> None:
    x = np.random.default_rng(0).normal(size=(100, 3)).round(2)
    table = client.upload({"x": x, "y": np.where(x[:, 0] > 0, "up", "down")})
    client.upload(csr_array(np.eye(3)))
    client.run("sparse-train", train=table, atoms=3, epochs=1)
    client.run("compress-model", weights=[0.5, -0.25], radius=2, subspace=2)
    for seed, action in enumerate([client.job, client.pin, client.delete]):
        action(client.wait(client.submit("sparse-encode", **jobs.quick(seed)[1])))
    failing = {"samples": [[0.3, 1]], "dictionary": [[1, 0], [1, 1e-11]], "l1": 1e-30}
    client.wait(client.submit("sparse-encode", **failing))
    client.cancel(client.submit("dictionary-learn", **jobs.slow(60)[1]))


def main() -> None:
    target = Path(__file__).parents[1] / "tests" / "fixtures" / f"store-{FORMAT}"
    with TemporaryDirectory() as folder, Cluster(folder) as cluster:
        service = cluster.service("embedded", result_seconds=10**10)
        with Client(service.url) as client:
            fill(client)
            paths = [f"/v1/jobs/{job.id}" for job in client.jobs()]
            held = [path.stem for path in cluster.data.rglob("*.manifest")]
            for info in map(client.dataset, held):
                paths += [f"/v1/datasets/{info.id}/arrays/{name}" for name in info.arrays]
            answers = {path: service.http.get(path).json() for path in paths}
        service.terminate()
        idle = cluster.serve(redis=cluster.redis().url, workers=0).alive()
        unfinished = idle.submit(*jobs.quick(3))["id"]
        passing = shutil.ignore_patterns("genbound-scratch", "embedded.lock", "probe")
        shutil.copytree(cluster.data, target / "store", ignore=passing)
    (target / "answers.json").write_text(json.dumps({"answers": answers, "unfinished": unfinished}))


if __name__ == "__main__":
    main()
