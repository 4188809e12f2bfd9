import pytest

from genbound.files import ReadLimits, ReadOptions, read


@pytest.fixture(scope="session")
def upload(tmp_path_factory):
    """Reads text or bytes as a file whose name would match others if it were taken as a glob."""
    folder = tmp_path_factory.mktemp("uploads")
    (folder / "data1.csv").write_text("another,file\n7,7\n")
    path = folder / "data[1].csv"

    def read_content(content, limits=None, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read(path, path.name, ReadOptions.parse(options), limits or ReadLimits())

    return read_content
