"""Runs every `python` and `sh` block of the docs against a real service, and follows every link."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import jobs
from tests.cluster import Gateway

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(language):
    found = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


def shell(script, service, folder):
    shutil.copytree(ROOT / "docs" / "examples", folder / "docs" / "examples")
    strict = 'curl() { command curl --fail-with-body --noproxy "*" "$@"; }\n'
    script = strict + script.replace("localhost:8000", service.url)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    variables = os.environ | {"GENBOUND_URL": service.url, "PATH": path}
    command = ["bash", "-e", "-o", "pipefail", "-c", script]
    return subprocess.check_output(command, cwd=folder, env=variables, text=True)


def assert_output_is_real(page, language, printed):
    """An `output` block shows part of what the block before it prints."""
    pattern = rf"^```{language}\n[^`]*^```\n\n```output\n(.*?)^```"
    for shown in re.findall(pattern, page.read_text(), re.DOTALL | re.MULTILINE):
        assert " ".join(shown.split()) in " ".join(printed.split())


@pages_with("python")
def test_python_blocks(page, embedded, monkeypatch, capsys):
    monkeypatch.setenv("GENBOUND_URL", embedded.url)
    code = "\n".join(blocks(page, "python"))
    if page.match("guides/networks.md"):
        pytest.skip("it needs PyTorch and MNIST; tests/networks runs it on a stand-in")
    # In a process of its own, `asyncio.run` does not meet the browser tests' event loop.
    if "asyncio" in code:
        subprocess.run([sys.executable, "-W", "error", "-c", code], check=True)
    else:
        exec(compile(code, page, "exec"), {})
        assert_output_is_real(page, "python", capsys.readouterr().out)


@pages_with("sh")
def test_shell_blocks(page, embedded, tmp_path):
    printed = shell("\n".join(blocks(page, "sh")), embedded, tmp_path)
    assert '"state":"failed"' not in printed
    assert_output_is_real(page, "sh", printed)


@pytest.mark.slow
@pytest.mark.skipif(Path(sys.prefix) != ROOT / ".venv", reason="it would install; use scripts/test")
def test_the_readmes_command_starts_the_service(cluster):
    command = [ROOT / "scripts" / "serve", "--data-dir", cluster.data]
    service = cluster.add(Gateway(command, cluster.folder / "serve.log", {})).ready()
    assert service.submit(*jobs.quick(), wait=60)["state"] == "succeeded"


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            file = page.parent / target if target else page
            assert file.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
                slugs = [
                    re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
                ]
                assert anchor in slugs, (page.name, target, anchor)
