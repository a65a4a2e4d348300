import gzip
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from streamcost.config import parse_config
from streamcost.config.settings import LabelSource
from streamcost.errors import InputError
from streamcost.files import open_records

CONFIG = parse_config("")


def rows(count, first=0):
    return "id,note\n" + "".join(f"{n},{'x' * 300}\n" for n in range(first, first + count))


def test_records_are_numbered_across_batches_while_progress_rises(tmp_path):
    path, labels = tmp_path / "labels.csv", LabelSource(topic="labels")
    path.write_text(rows(30_000))
    with open_records(path, CONFIG, labels=labels) as file:
        batches, progress = zip(*((batch, file.progress) for batch in file.batches()), strict=True)
    records = [record for batch in batches for record in batch]
    assert [record.position for record in records] == [f"labels.csv@{n}" for n in range(30_000)]
    assert {record.labels for record in records} == {labels}
    assert max(map(len, batches)) <= 4_000
    assert 0 < progress[0] < progress[2] < progress[-1] == 1


def test_batches_of_large_records_are_small(tmp_path):
    path = tmp_path / "mail.csv"
    path.write_text("id,note\n" + f"1,{'x' * 1_000_000}\n" * 12)
    with open_records(path, CONFIG) as file:
        sizes = [len(batch) for batch in file.batches()]
    assert (sum(sizes), max(sizes) <= 5) == (12, True)


def test_the_fingerprint_survives_growth_and_costs_no_record(tmp_path):
    def fingerprint(count, first=0):
        (path := tmp_path / "export.csv").write_text(rows(count, first))
        with open_records(path, CONFIG) as file:
            found = file.fingerprint
            assert sum(map(len, file.batches())) == count
        return found

    assert fingerprint(1) == fingerprint(5_000) != fingerprint(1, first=1)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_standard_input(monkeypatch, pack):
    reading, writing = os.pipe()

    def send():
        with open(writing, "wb") as pipe:
            pipe.write(pack(rows(5_000).encode()))

    threading.Thread(target=send, daemon=True).start()
    with open(reading) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        with open_records(Path("-"), CONFIG) as file:
            ids = [record.value["id"] for batch in file.batches() for record in batch]
            assert (file.progress, file.fingerprint) == (None, None)
    assert ids == list(map(str, range(5_000)))


@pytest.mark.parametrize("name", ["absent.csv", "."])
def test_what_is_no_file_gets_a_message(tmp_path, name):
    with pytest.raises(InputError, match="cannot read"), open_records(tmp_path / name, CONFIG):
        pass


def test_pyarrow_is_left_for_parquet():
    probe = "import sys, streamcost.files; sys.exit('pyarrow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", probe], check=False).returncode == 0
