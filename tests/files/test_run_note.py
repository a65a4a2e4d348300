"""What the note beside the outputs tells of earlier runs."""

import re
import shutil
from contextlib import closing

import pytest

from streamcost.cli import main
from streamcost.config import load_config
from streamcost.consent import CONSENT
from streamcost.errors import GapError
from streamcost.files.transport import FileTransport
from streamcost.opening import open_engine
from streamcost.serve.loop import Loop
from tests.support.daemon import write_config
from tests.support.payments import COSTS, START, payments, read_lines, write_lines

pytestmark = pytest.mark.slow


@pytest.fixture
def config(tmp_path):
    path = write_config(tmp_path, files={"events": "in.jsonl", "predictions": "out.jsonl"}, costs=COSTS)
    write_lines(tmp_path / "in.jsonl", payments(40))
    run(path)
    return path


def run(path):
    """Until the file has no more."""
    config = load_config(path)
    with (
        closing(FileTransport(config)) as files,
        open_engine(config, config.state.dir) as stored,
    ):
        loop, poll = Loop(stored, files), files.poll

        def poll_or_stop(timeout):
            if not len(batch := poll(0)):
                loop.stop()
            return batch

        files.poll = poll_or_stop
        loop.run()


def refusal_and_consent(config, monkeypatch):
    with pytest.raises(GapError) as refusal:
        run(config)
    monkeypatch.setenv(CONSENT, re.search(f"{CONSENT}='(.+)'", str(refusal.value))[1])
    return str(refusal.value)


def test_a_state_that_is_gone_needs_consent(config, tmp_path, monkeypatch):
    shutil.rmtree(tmp_path / "state")
    assert "state were gone" in refusal_and_consent(config, monkeypatch)
    assert len(read_lines(tmp_path / "out.jsonl")) == 40
    run(config)
    assert len(read_lines(tmp_path / "out.jsonl")) == 80


def test_clearing_the_predictions_too_is_a_fresh_start(config, tmp_path):
    shutil.rmtree(tmp_path / "state")
    (tmp_path / "out.jsonl").unlink()
    run(config)
    assert len(read_lines(tmp_path / "out.jsonl")) == 40


@pytest.mark.parametrize("command", [["forget", "id=p3"], ["undo", "--since", str(START + 1800), "--yes"]])
def test_a_restored_backup_names_the_amendment_that_it_lacks(config, tmp_path, monkeypatch, command):
    state, backup = tmp_path / "state", tmp_path / "backup"
    shutil.copytree(state, backup)
    assert main([command[0], str(config), *command[1:]]) == 0
    shutil.rmtree(state)
    backup.rename(state)
    assert f"number 1 ({command[0]}" in refusal_and_consent(config, monkeypatch)
    run(config)
    monkeypatch.delenv(CONSENT)
    run(config)


def test_an_amendment_to_a_copy_does_not_stop_the_daemon(config, tmp_path):
    shutil.copytree(tmp_path / "state", tmp_path / "backup")
    assert main(["forget", str(config), "id=p3", "--state", str(tmp_path / "backup")]) == 0
    run(config)
