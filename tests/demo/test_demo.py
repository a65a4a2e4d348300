import contextlib
import os
import pty
import re
import signal
import socket
import subprocess
import sys
import urllib.request
from dataclasses import replace
from pathlib import Path

import pytest

from streamcost.cli import demo, main
from streamcost.demo import tickets
from streamcost.demo.simulator import CONFIG, simulate
from streamcost.report.wording import money
from tests.support.streams import run

DEMO = [Path(sys.executable).with_name("streamcost"), "demo"]


@pytest.fixture
def own_port(monkeypatch):
    """Gives the demo a port that this test holds, in place of the usual one."""
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        listen = f'[http]\nlisten = "127.0.0.1:{port}"\n[desk]\nlisten = "127.0.0.1:0"'
        for name in ("PAYMENTS", "TICKETS"):
            scenario = getattr(demo, name)
            monkeypatch.setattr(demo, name, replace(scenario, config=scenario.config + listen))
        yield port


def test_it_ends_by_itself_with_the_engines_own_figures_also_if_its_port_is_taken(own_port, capsys):
    assert main(["demo", "--events", "6500"]) == 0
    out, err = capsys.readouterr()
    saved = run(list(simulate(6_500)), CONFIG).status.ours.saved
    assert saved != 0
    assert f"{'Saved' if saved > 0 else 'Lost'} {money(abs(saved))} " in out
    assert "6,500 events" in out
    assert "simulated" in out
    assert "stopped after" not in out
    assert f"Port {own_port} is taken" in err
    assert int(re.search(r":(\d+)/metrics", err)[1]) != own_port
    assert " of 6,500 payments" in err
    assert "\x1b" not in out + err


@pytest.mark.usefixtures("own_port")
def test_only_the_default_stream_is_cut_short_when_time_runs_out(monkeypatch, capsys):
    monkeypatch.setattr(demo, "LIMIT_SECONDS", 0)
    assert main(["demo"]) == 0
    assert "of 30,000 payments, to end within a minute" in capsys.readouterr().out
    assert main(["demo", "--events", "1500"]) == 0
    assert "1,500 events" in capsys.readouterr().out


@pytest.mark.usefixtures("own_port")
def test_the_demo_for_documents_routes_tickets_and_hands_the_doubtful_to_a_person(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")  # The live view is drawn only in a terminal.
    monkeypatch.setenv("TERM", "xterm")
    assert main(["demo", "--documents", "--events", "600"]) == 0
    out, err = capsys.readouterr()
    driver = run(list(tickets.simulate(600)), tickets.CONFIG)
    status, flags = driver.status, [prediction.flag for prediction in driver.predictions]
    assert status.ours.saved > 0
    assert 0 < sum(flags[-100:]) < sum(flags[:100]) / 2
    assert f"Saved {money(status.ours.saved)} " in out
    assert re.search(r"t\d+ +(billing|delivery|returns|login|security) \d+\.\d%", err)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_in_a_terminal_it_is_live_serves_metrics_and_stops_cleanly(tmp_path, number):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "80", "LINES": "24", "TMPDIR": str(tmp_path)}
    with subprocess.Popen(DEMO, stdout=subprocess.PIPE, stderr=theirs, env=environment, text=True) as process:
        os.close(theirs)
        screen = b""
        # A flag, and the vendor's row once the first waits have ended.
        while not (re.search(rb"p\d+ +\d+\.\d%", screen) and b"vendor (estimate)" in screen):
            screen += os.read(ours, 65_536)
        with urllib.request.urlopen(re.search(rb"http://\S+/metrics", screen)[0].decode()) as answer:
            assert re.search(rb"^streamcost_events_total\S* [1-9]", answer.read(), re.MULTILINE)
        assert list(tmp_path.iterdir())

        process.send_signal(number)
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while more := terminal.read(65_536):
                screen += more
        closing = process.stdout.read()

    assert process.returncode == 0
    assert "never flag" in closing
    assert "stopped after" in closing
    assert b"Traceback" not in screen
    assert screen.rindex(b"\x1b[?25h") > screen.rindex(b"\x1b[?25l"), "the cursor stays hidden"
    assert not list(tmp_path.iterdir())
