"""`make kafka`, followed as a newcomer would."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.support.waiting import free_port

CHECKOUT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "tests.support.apache_kafka"]


@contextmanager
def in_a_terminal(command, **options):
    """In a process group of its own, which is what Ctrl-C signals."""
    with subprocess.Popen(
        command, cwd=CHECKOUT, stdout=subprocess.PIPE, text=True, process_group=0, **options
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.usefixtures("_java")
def test_its_commands_show_predictions_and_ctrl_c_leaves_nothing(tmp_path):
    port, environment = free_port(), os.environ | {"TMPDIR": str(tmp_path)}
    with in_a_terminal([*COMMAND, "--port", str(port)], env=environment, stderr=subprocess.STDOUT) as kafka:
        said = ""
        while "Ctrl-C" not in said:
            line = kafka.stdout.readline()
            assert line, said
            said += line
        run, feed, watch = re.findall(r"^    (.+)", said, re.M)
        with Path(run.split()[-1]).open("a") as config:
            config.write('[http]\nlisten = "127.0.0.1:0"\n')  # The usual port may be taken.
        with (
            in_a_terminal(run, shell=True),
            in_a_terminal(feed, shell=True),
            in_a_terminal(f"{watch} --max-messages 20 --timeout-ms 90000", shell=True) as watching,
        ):
            predictions = [json.loads(line) for line in watching.stdout if line.startswith("{")]
        assert len({prediction["id"] for prediction in predictions}) == 20

        os.killpg(kafka.pid, signal.SIGINT)
        assert kafka.stdout.read().strip() == "Kafka has stopped."
        assert kafka.wait() == 0
        with pytest.raises(ProcessLookupError):
            os.killpg(kafka.pid, 0)
    assert list(tmp_path.iterdir()) == []


def test_it_names_the_programs_that_are_missing(tmp_path):
    environment = os.environ | {"PATH": str(tmp_path)}
    done = subprocess.run(COMMAND, cwd=CHECKOUT, env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("Cannot find java or mvn")


@pytest.mark.usefixtures("_java")
def test_it_says_that_its_port_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = str(other.getsockname()[1])
        done = subprocess.run([*COMMAND, "--port", port], cwd=CHECKOUT, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith(f"Port {port} is taken")
