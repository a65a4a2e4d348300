import json
import logging
from collections import namedtuple

import pytest

from streamcost import cli
from streamcost.config import parse_config
from streamcost.files import open_records

Guess = namedtuple("Guess", "text config warnings")


@pytest.fixture
def read(tmp_path):
    """Save some content as a file, and give its records' values and its notes."""

    def read(content, config="", name="export.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with open_records(path, parse_config(config)) as file:
            return [record.value for batch in file.batches() for record in batch], file.notes

    return read


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run a command in this process and in the test's folder. Gives its exit status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root, "level", logging.root.level)

    def command(*arguments):
        return cli.main(list(map(str, arguments))), *capsys.readouterr()

    return command


@pytest.fixture
def replay(command, tmp_path):
    """Replay a file, and give the summary and the predictions."""

    def replay(config, *arguments):
        (tmp_path / "stream.toml").write_text(config, "utf-8")
        outputs = ("--summary", "-", "--predictions", "predictions.jsonl")
        status, summary, errors = command("replay", "stream.toml", *arguments, *outputs)
        assert status == 0, errors
        lines = (tmp_path / "predictions.jsonl").read_text("utf-8").splitlines()
        return json.loads(summary), list(map(json.loads, lines))

    return replay


@pytest.fixture
def init(command):
    """Run `init`, and give the config as text and parsed, and the warnings."""

    def init(*arguments):
        status, text, warnings = command("init", *arguments)
        assert status == 0, warnings
        return Guess(text, parse_config(text), warnings)

    return init
