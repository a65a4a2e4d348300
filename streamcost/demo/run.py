"""Runs the daemon, its HTTP server and the desk on the simulated stream and a temporary state."""

import os
import signal
import sys
import tempfile
import threading
import time
import webbrowser
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from pathlib import Path

from msgspec.structs import replace
from rich.console import Console
from rich.live import Live

from streamcost.config import Config, parse_config
from streamcost.demo.scenarios import Scenario, is_event
from streamcost.demo.simulator import Fields
from streamcost.demo.transport import MemoryFeed, SimulatedTransport
from streamcost.demo.view import DemoView
from streamcost.desk.application import open_desk
from streamcost.desk.settings import desk_settings
from streamcost.errors import StreamcostError
from streamcost.monitor.status import Status
from streamcost.opening import open_engine
from streamcost.report.summary import RunRemarks, Summary, summarize
from streamcost.report.terminal import show
from streamcost.serve.http import serve_http
from streamcost.serve.loop import Loop

PACE_SECONDS = 20
"""The default stream is spread over so long, to leave time for a look at it."""
_FURTHER_EVENTS = 200_000
_REDRAW_SECONDS = 0.25
_LINE_SECONDS = 2.0


def run_demo(
    scenario: Scenario, events: int, deadline: float, console: Console, *, stays: bool = False
) -> None:
    """Until the stream ends, `time.monotonic` passes the deadline, or a signal comes.

    If it `stays`, the stream then goes on slowly for the desk, until a signal comes.
    """
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="streamcost-demo-"))
        config, feed, signalled = parse_config(scenario.config, Path(folder)), MemoryFeed(), threading.Event()
        records = scenario.simulate(events, 0, _FURTHER_EVENTS if stays else 0)
        rate = max(events, scenario.default_events) / PACE_SECONDS
        transport = SimulatedTransport(config, _until(records, events) if stays else records, rate, feed)
        daemon = Loop(stack.enter_context(open_engine(config, config.state.dir)), transport)
        for number in (signal.SIGTERM, signal.SIGINT):
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: signalled.set()))

        def serve_daemon(at: Config) -> str:
            return stack.enter_context(serve_http(at, daemon.stored, daemon.vitals))

        console.print(f"Metrics: {_on_a_free_port(serve_daemon, config, 'http', console)}/metrics")
        config = replace(config, desk=desk_settings(config))
        url = _on_a_free_port(lambda at: stack.enter_context(_desk(at, feed)), config, "desk", console)
        console.print(f"Review desk: {url}")
        with _display(console, DemoView(scenario, events), transport) as display:
            status = _watch(daemon, lambda: signalled.is_set() or time.monotonic() > deadline, display)
        show(_summary(scenario, status, events, deadline), Console(highlight=False))

        if stays and not signalled.is_set():
            console.print(f"\nThe {scenario.noun} go on slowly. Review them at {url}, and end with Ctrl-C.")
            _open_in_browser(url)
            slowly = SimulatedTransport(config, records, scenario.slow_rate, feed)
            _watch(Loop(daemon.stored, slowly), signalled.is_set, lambda _: daemon.vitals.beat(None))


def _until(records: Iterator[Fields], events: int) -> Iterator[Fields]:
    while events:
        yield (record := next(records))
        events -= is_event(record)


def _summary(scenario: Scenario, status: Status, events: int, deadline: float) -> Summary:
    notes = ["the data was simulated; try `streamcost replay` on a file of your own"]
    if status.events < events:
        cause = ", to end within a minute" if time.monotonic() > deadline else ""
        notes.insert(0, f"stopped after {status.events:,} of {events:,} {scenario.noun}{cause}")
    return summarize(status, RunRemarks(scenario.label_delay, resumed=False, notes=notes))


def _on_a_free_port(serve: Callable[[Config], str], config: Config, section: str, console: Console) -> str:
    try:
        return serve(config)
    except StreamcostError:
        host, port = (server := getattr(config, section)).address()
        console.print(f"Port {port} is taken, so the demo listens on a free one.")
        return serve(replace(config, **{section: replace(server, listen=f"{host}:0")}))


@contextmanager
def _desk(config: Config, feed: MemoryFeed) -> Iterator[str]:
    with open_desk(config, lambda *_: feed) as desk, ThreadPoolExecutor(1, "desk") as executor:
        following = executor.submit(desk.follower.run)
        try:
            yield desk.url
        finally:
            desk.follower.stop()
        following.result()


def _open_in_browser(url: str) -> None:
    """Only on a desktop: elsewhere a text browser would take the terminal over."""
    if sys.platform == "darwin" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()


def _watch(daemon: Loop, is_over: Callable[[], bool], display: Callable[[Status], None]) -> Status:
    """Run the daemon to its end, and return its last status."""
    with ThreadPoolExecutor(1, "daemon") as executor:
        running = executor.submit(daemon.run)
        try:
            while wait([running], _REDRAW_SECONDS).not_done and not is_over():
                display(daemon.stored.status())
        finally:
            daemon.stop()
        running.result()
    return daemon.stored.status()


@contextmanager
def _display(
    console: Console, view: DemoView, transport: SimulatedTransport
) -> Iterator[Callable[[Status], None]]:
    if console.is_interactive:
        with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
            yield lambda status: live.update(view.live(status, transport.latest_flags), refresh=True)
        console.print()
        return
    next_line = 0.0

    def print_line(status: Status) -> None:
        nonlocal next_line
        if time.monotonic() >= next_line:
            console.print(view.line(status))
            next_line = time.monotonic() + _LINE_SECONDS

    yield print_line
