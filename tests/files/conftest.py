import pytest

from streamcost.config import parse_config
from streamcost.files import open_records


@pytest.fixture
def read(tmp_path):
    """Save some content as a file, and give its records' values and its notes."""

    def read(content, config="", name="export.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with open_records(path, parse_config(config)) as file:
            return [record.value for batch in file.batches() for record in batch], file.notes

    return read
