"""The daemon's loop without Kafka: over files, and over a transport in memory."""

import json
import threading
from contextlib import closing, contextmanager
from itertools import groupby

import pytest

from streamcost.config import load_config
from streamcost.errors import ConfigError, TransportError
from streamcost.events.decoder import Decoder
from streamcost.events.records import Record
from streamcost.files.transport import FileTransport
from streamcost.opening import open_engine
from streamcost.serve import loop, vitals
from streamcost.serve.loop import Loop
from streamcost.serve.vitals import Histogram
from streamcost.state.store import Store
from streamcost.state.stored_engine import FairLock
from streamcost.transport import Transport
from tests.support.daemon import RunningDaemon, streamcost, write_config
from tests.support.kills import stored_status
from tests.support.payments import COSTS, differences, payments, read_lines, replayed, write_lines
from tests.support.waiting import eventually


@contextmanager
def open_daemon(config, transport):
    with closing(transport), open_engine(config, config.state.dir) as stored:
        yield Loop(stored, transport)


class Scripted(Transport):
    """Gives ten events once, and keeps a list of what is asked of it."""

    def __init__(self, config):
        self.config, self.steps, self.acknowledging = config, [], True
        self.records = [Record("script", n, event) for n, event in enumerate(payments(10))]

    def poll(self, timeout):
        records, self.records, self.ended = self.records, [], True
        return Decoder(load_config(self.config)).decode(records)

    def send(self, outputs):
        self.steps.append("send")

    def flush(self, timeout):
        self.steps.append("flush")
        return self.acknowledging

    def commit(self):
        self.steps.append(f"commit, with {stored_status(self.config).events} events saved")


def test_a_checkpoint_is_flush_then_save_then_commit(tmp_path):
    transport = Scripted(write_config(tmp_path, costs=COSTS))
    with open_daemon(load_config(transport.config), transport) as daemon:
        daemon.run()
    steps = [step for step, _ in groupby(transport.steps)]
    assert steps[:3] == ["send", "flush", "commit, with 10 events saved"]


def test_scoring_goes_on_while_a_checkpoint_is_synced_and_the_commit_waits_for_that(tmp_path, monkeypatch):
    transport = Scripted(write_config(tmp_path, costs=COSTS))
    events, may_sync = iter(payments(1_000)), threading.Event()

    def poll(timeout):
        if transport.steps.count("send") == 3:
            may_sync.set()
        transport.ended = any(step.startswith("commit") for step in transport.steps)
        return Decoder(config).decode([Record("script", 0, next(events))])

    def sync(store):
        assert may_sync.wait(60)
        transport.steps.append("sync")

    monkeypatch.setattr(transport, "poll", poll)
    monkeypatch.setattr(Store, "sync", sync)
    with open_daemon(config := load_config(transport.config), transport) as daemon:
        daemon.run()
    steps = transport.steps
    assert steps[:4] == ["send", "flush", "send", "send"]
    assert [step for step in steps[4:] if step != "send"][:2] == ["sync", "commit, with 1 events saved"]


def test_nothing_is_saved_while_outputs_are_unacknowledged(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "STOP_SECONDS", 0.1)
    transport = Scripted(write_config(tmp_path, costs=COSTS))
    transport.acknowledging = False
    config = load_config(transport.config)
    with open_daemon(config, transport) as daemon:
        threading.Timer(0.3, daemon.stop).start()
        with pytest.raises(TransportError, match="before every output was acknowledged"):
            daemon.run()
    with open_daemon(config, Transport()) as daemon:
        assert daemon.stored.status().events == 0


def test_an_idle_loop_is_healthy_and_a_stuck_one_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(vitals, "STUCK_AFTER", 1.0)
    config = load_config(write_config(tmp_path, costs=COSTS, files={"events": "in", "predictions": "out"}))
    with open_daemon(config, FileTransport(config)) as daemon:
        thread = threading.Thread(target=daemon.run)
        thread.start()
        try:
            thread.join(1.5)
            assert daemon.vitals.ready()
            with daemon.stored.changing():
                write_lines(config.files.events, payments(1))
                eventually(lambda: not daemon.vitals.alive())
                assert not daemon.vitals.ready()
            eventually(daemon.vitals.ready)
        finally:
            daemon.stop()
            thread.join()


def test_a_thread_that_waits_for_the_engine_is_next():
    access, turns = FairLock(), []

    def visit():
        with access:
            turns.append("visitor")

    with access:
        visitor = threading.Thread(target=visit)
        visitor.start()
        eventually(lambda: len(access._queue) == 2)
    with access:
        turns.append("loop")
    assert turns == ["visitor", "loop"]


def test_a_histograms_bounds_belong_to_the_bucket_below():
    histogram = Histogram((1.0, 2.0))
    histogram.observe([0.5, 1.0, 1.5, 9.0])
    assert histogram.read() == ((2, 1, 1), 12.0)


def test_a_followed_file_goes_on_after_a_kill_that_tore_the_last_prediction(tmp_path):
    config = write_config(tmp_path, costs=COSTS, files={"events": "in.jsonl", "predictions": "out.jsonl"})
    events, output = list(payments(600)), tmp_path / "out.jsonl"
    write_lines(tmp_path / "in.jsonl", events[:300])
    with RunningDaemon(config) as daemon:
        daemon.until(lambda: daemon.metric("events_total") == 300)
    with output.open("a") as file:
        file.write('{"id":"p300","fl')
    with RunningDaemon(config) as daemon, (tmp_path / "in.jsonl").open("a") as file:
        print(*map(json.dumps, events[300:]), "not json", sep="\n", file=file, flush=True)
        daemon.until(lambda: daemon.metric("dead_letters_total"))
        daemon.stop()
    assert differences(read_lines(output), replayed(config, tmp_path / "in.jsonl")) == []
    assert [letter["record"] for letter in read_lines(tmp_path / "dead.jsonl")] == ["not json"]


def test_it_ends_with_standard_input(tmp_path):
    config = write_config(tmp_path, costs=COSTS, files={"events": "-"})
    done = streamcost("run", config, input="\n".join(map(json.dumps, payments(3))))
    assert done.returncode == 0, done.stderr
    assert [json.loads(line)["id"] for line in done.stdout.splitlines()] == ["p0", "p1", "p2"]
    assert stored_status(config).events == 3


def test_it_will_not_read_its_own_output(tmp_path):
    config = load_config(write_config(tmp_path, files={"events": "a.jsonl", "predictions": "./a.jsonl"}))
    with pytest.raises(ConfigError, match="is an output too"):
        FileTransport(config)
