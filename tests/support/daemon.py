"""The real `streamcost` command as a process of its own."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.support.quick import skip_if_quick
from tests.support.waiting import eventually

COMMAND = [sys.executable, "-c", "import sys; from streamcost.cli import main; sys.exit(main())"]
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def as_toml(settings):
    return "".join(f"{json.dumps(key)} = {_toml_value(value)}\n" for key, value in settings.items())


def _toml_value(value):
    if isinstance(value, dict):
        return "{" + ", ".join(as_toml(value).splitlines()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml_value, value)) + "]"
    return json.dumps(value)


def write_config(folder, **sections):
    """A config with its state beside it, any free port, and frequent checkpoints."""
    defaults = {"http": {"listen": "127.0.0.1:0"}, "state": {"checkpoint_every": "400ms"}}
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "stream.toml"
    path.write_text(as_toml(defaults | sections))
    return path


def streamcost(*arguments, **options):
    """Run a command to its end."""
    skip_if_quick()
    command, environment = [*COMMAND, *map(str, arguments)], os.environ | ONE_THREAD
    return subprocess.run(
        command, capture_output=True, text=True, env=environment, **{"timeout": 200} | options
    )


class RunningDaemon:
    """`streamcost run` or `desk`, killed on leaving the `with` block if it is still there."""

    def __init__(self, config, environment=None, command="run", **options):
        skip_if_quick()
        descriptor, name = tempfile.mkstemp(".log", "daemon-", config.parent)
        self._log = Path(name)
        environment = os.environ | ONE_THREAD | {"PYTHONFAULTHANDLER": "1"} | (environment or {})
        self.process = subprocess.Popen(
            [*COMMAND, command, config], stderr=descriptor, env=environment, **options
        )
        os.close(descriptor)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.kill()
        if failure:
            print(self.log())

    def log(self):
        return self._log.read_text()

    def until(self, probe, timeout=90, every=0.05):
        """Like `eventually`, but fails at once if the process has ended."""

        def checked():
            assert self.process.poll() is None, self.log()
            return probe()

        return eventually(checked, timeout, every)

    @property
    def address(self):
        """Host and port of the HTTP server, once it listens."""
        return self.until(lambda: re.search(r"http://([\w.]+:\d+)", self.log()))[1]

    def request(self, path, body=None):
        """The status and the text of the answer. With a body, it is a POST of JSON."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            f"http://{self.address}{path}", data, {"Content-Type": "application/json"}
        )
        try:
            response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, response.read().decode()

    def is_ready(self):
        """Whether it can score and records flow too."""
        return self.request("/readyz") == (200, "ok\n")

    def metric(self, name, **labels):
        """The sum of the samples with this name (after "streamcost_") and these labels."""
        families = text_string_to_metric_families(self.request("/metrics")[1])
        samples = [sample for family in families for sample in family.samples]
        return sum(
            s.value for s in samples if s.name == f"streamcost_{name}" and labels.items() <= s.labels.items()
        )

    def partitions(self):
        """How many a worker is scoring, by its log."""
        last_news = dict(re.findall(r"partition (\d+) (is ours|goes)", self.log()))
        return list(last_news.values()).count("is ours")

    def cpu_seconds(self):
        """Its own, and its trainer's."""
        pattern = r"^(?:streamcost_trainer_)?process_cpu_seconds_total (.+)"
        return sum(map(float, re.findall(pattern, self.request("/metrics")[1], re.M)))

    @property
    def trainer(self):
        """The id of its latest trainer's process."""
        return int(self.until(lambda: re.findall(r"the trainer is process (\d+)", self.log()))[-1])

    def stop(self, how=signal.SIGTERM):
        """Ask it to stop, and check that it does so cleanly."""
        self.process.send_signal(how)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(45)
        self.process.send_signal(signal.SIGABRT)  # If it hangs, its log then shows where.
        assert self.process.wait() == 0, self.log()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def failure(self):
        """Its exit status and its log, once it has ended by itself without a traceback."""
        status = self.process.wait(90)
        assert "Traceback" not in self.log(), self.log()
        return status, self.log()
