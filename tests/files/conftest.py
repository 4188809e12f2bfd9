import pytest

from genbound.data.arrays import Matrix
from genbound.data.choosing import Choice, usual_label
from genbound.data.contents import Contents
from genbound.errors import InvalidInput
from genbound.files import ReadLimits, ReadOptions, read


def use(upload):
    if upload.frame is not None:
        frame = Contents.of(upload).frame
        Choice(frame, field="train").features(Matrix, label=usual_label(frame))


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


@pytest.fixture(scope="session")
def refusal(upload):
    """The message with which a file is refused, or else the use of all its columns."""

    def message(content, **options):
        with pytest.raises(InvalidInput) as caught:
            use(upload(content, **options))
        return str(caught.value)

    return message
