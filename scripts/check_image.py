"""Builds the Dockerfile, and runs the compose file's gateway and worker from that image.

    sudo .venv/bin/python -m scripts.check_image [FOLDER]

It needs Linux, buildah, debootstrap, redis-server and docker-compose, but no container engine and
no image registry: Debian with Python 3.11 stands in for the base image. That base is kept in FOLDER
for the next run. docs/operations.md says what this check covers.
"""

import json
import shutil
import ssl
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from genbound import Client
from tests.cluster import Cluster, Gateway, Program, clean_environment, free_port

ROOT = Path(__file__).parents[1]
CERTIFICATES = "etc/ssl/certs/ca-certificates.crt"
SECRETS = {"REDIS_PASSWORD": "word", "GENBOUND_API_KEYS": "checker:key"}


def output(*command: object, **variables: str) -> str:
    """Run a command in the checkout, and give what it printed."""
    arguments, environment = list(map(str, command)), clean_environment(**variables)
    return subprocess.check_output(arguments, cwd=ROOT, env=environment, text=True).strip()


def make_base(folder: Path) -> None:
    """Install a Debian whose `/opt/python` has `python` and `pip`, unless it is there already."""
    if (folder / "opt/python/bin/pip").exists():
        return
    packages = "--include=python3-venv,ca-certificates"
    output("debootstrap", "--variant=minbase", packages, "bookworm", folder)
    # pip then trusts what this machine trusts, such as a company's mirror.
    shutil.copy(ssl.get_default_verify_paths().cafile or f"/{CERTIFICATES}", folder / CERTIFICATES)
    output("chroot", folder, "/usr/bin/python3", "-m", "venv", "/opt/python")


def build(buildah: list[str], base: Path) -> None:
    """Build the image `genbound` from the Dockerfile as it is."""
    container = output(*buildah, "from", "scratch")
    output(*buildah, "add", container, base, "/")
    path = "--env=PATH=/opt/python/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    output(*buildah, "config", path, f"--env=PIP_CERT=/{CERTIFICATES}", container)
    output(*buildah, "commit", "--rm", container, "base")
    options = ["--isolation=chroot", "--pull-never", "--from=localhost/base", "--tag=genbound"]
    output(*buildah, "bud", *options, ROOT)


def start(buildah: list[str], container: str, cluster: Cluster) -> Gateway:
    """Start the compose file's services with their own commands, users and variables.

    Both run in one container, so they share the volume that buildah makes from the image's /data.
    """
    configure = ["docker-compose", "--env-file=/dev/null", "config", "--format=json"]
    services, port = json.loads(output(*configure, **SECRETS))["services"], free_port()
    redis = [*services["redis"]["command"], "--port", port, "--bind", "127.0.0.1"]
    cluster.add(Program(redis, cluster.folder / "redis.log"))

    def command(name: str) -> list[str]:
        variables = services[name]["environment"]
        url = variables["GENBOUND_REDIS"].replace("redis:6379", f"127.0.0.1:{port}")
        variables |= {"GENBOUND_REDIS": url, "GENBOUND_HOST": "127.0.0.1"}
        options = ["--isolation=chroot", f"--user={services[name]['user']}"]
        options += [f"--env={variable}={value}" for variable, value in variables.items()]
        return [*buildah, "run", *options, container, "--", *services[name]["command"]]

    cluster.add(Program(command("worker"), cluster.folder / "worker.log"))
    return cluster.add(Gateway(command("gateway"), cluster.folder / "gateway.log", None))


def check(gateway: Gateway, cluster: Cluster) -> str:
    """Upload a table, evaluate it and draw its report. Gives the verdict."""
    table = cluster.folder / "predictions.csv"
    table.write_text("label,guess\n" + "cat,cat\ndog,dog\n" * 95 + "cat,dog\n" * 10)
    with Client(gateway.ready().url, "key") as client:
        upload = {"dataset": client.upload(table).id}
        job = client.submit("evaluate", table=upload, label="label", prediction="guess")
        summary = str(client.result(job).summary)
        assert "<html" in client.report(job)
    assert gateway.status("/v1/jobs") == 401
    assert gateway.status("/static/app.js") == 200
    return summary


def stop(cluster: Cluster) -> None:
    """End what runs in the container, which buildah would leave behind."""
    for process in [each for program in cluster.programs for each in program.descendants()]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def main(kept: str | None = None) -> None:
    with TemporaryDirectory() as folder, Cluster(folder) as cluster:
        base = Path(kept or folder).resolve() / "base"
        storage = ["--storage-driver=vfs", f"--root={folder}/images", f"--runroot={folder}/run"]
        buildah = ["buildah", *storage]
        make_base(base)
        build(buildah, base)
        container = output(*buildah, "from", "--pull-never", "localhost/genbound")
        try:
            print(check(start(buildah, container, cluster), cluster))
            find = ["find", "/data/owners", "-printf", "%U "]
            users = output(*buildah, "run", "--isolation=chroot", container, "--", *find)
            assert set(users.split()) == {"10001"}, users
        finally:
            stop(cluster)
    print("The image builds, and its gateway and worker ran a job.")


if __name__ == "__main__":
    main(*sys.argv[1:])
