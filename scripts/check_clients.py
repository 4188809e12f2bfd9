"""Generates a Java and a TypeScript client with default options, and runs `evaluate` with each.

    pip install openapi-generator-cli
    python -m scripts.check_clients

It needs a JDK, Maven and Node.js, which fetch the clients' libraries. If CLASSPATH is set, it must
list the Java libraries, and Maven is not used.
"""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from genbound.files import ReadOptions
from tests.cluster import Cluster

ROOT = Path(__file__).parents[1]
PROGRAMS = ROOT / "tests" / "interfaces" / "clients"


def output(folder: Path, *command: object) -> str:
    """Run a command in a folder, and give what it printed."""
    ended = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout.strip()


def generate(generator: str, folder: Path) -> None:
    """Write a client to `folder`/client."""
    folder.mkdir()
    options = ["-g", generator, "-i", ROOT / "openapi" / "openapi.json", "-o", "client"]
    output(folder, "openapi-generator-cli", "generate", *options)


def java(folder: Path) -> list[object]:
    """Compile the whole Java client and our program. Gives the command that runs it."""
    generate("java", folder)
    if not (libraries := os.environ.get("CLASSPATH")):
        output(folder / "client", "mvn", "dependency:build-classpath", "-Dmdep.outputFile=../jars")
        libraries = (folder / "jars").read_text()
    # Java has no optional arguments, so each of the upload's options is passed as null.
    nulls = ", null" * len(ReadOptions.model_fields)
    program = (PROGRAMS / "Evaluate.java").read_text().replace(" /* options */", nulls)
    (folder / "Evaluate.java").write_text(program)
    sources = (folder / "client/src/main").rglob("*.java")
    output(folder, "javac", "-cp", libraries, "-d", "classes", "Evaluate.java", *sources)
    return ["java", "-cp", f"{folder / 'classes'}{os.pathsep}{libraries}", "Evaluate"]


def typescript(folder: Path) -> list[object]:
    """Compile the whole TypeScript client and our program. Gives the command that runs it."""
    generate("typescript-axios", folder)
    shutil.copy(PROGRAMS / "evaluate.ts", folder)
    output(folder, "npm", "install", "--prefix", ".", "typescript", "@types/node", "axios")
    options = ["--strict", "--module", "nodenext", "--types", "node"]
    output(folder, "npx", "tsc", *options, "evaluate.ts")
    return ["node", folder / "evaluate.js"]


def main() -> None:
    with TemporaryDirectory() as name, Cluster(name) as cluster:
        folder, service = Path(name), cluster.service("embedded")
        for build in (java, typescript):
            command = build(folder / build.__name__)
            for errors, expected in [(10, "true holds"), (200, "false fails")]:
                table = folder / f"{errors}.csv"
                rows = "cat,cat\ndog,dog\n" * 400 + "cat,dog\n" * errors
                table.write_text("label,guess\n" + rows)
                verdict = output(folder, *command, service.url, table)
                assert verdict == expected, verdict
            print(f"The {build.__name__} client compiles, uploads a file and reads the verdict.")


if __name__ == "__main__":
    main()
