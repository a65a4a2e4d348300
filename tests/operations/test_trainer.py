"""A daemon beside a trainer that stalls or dies: scoring goes on as far as it can, and metrics say so."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.daemon import RunningDaemon, streamcost, write_config
from tests.support.payments import COSTS, label_of, replayed, write_lines
from tests.support.streams import payments
from tests.support.waiting import eventually

EVENTS = [event | {"time": 1_767_225_600 + number} for number, event in enumerate(payments(3_600))]
FILES = {"events": "events.jsonl", "predictions": "predictions.jsonl"}


class Shop:
    """A daemon on a file that grows."""

    def __init__(self, folder, stack):
        self._stack, self.events, self._sent = stack, folder / FILES["events"], 0
        self.config = write_config(folder, files=FILES, costs=COSTS, model={"voters": ["linear", "bmpm"]})
        self.events.touch()
        self.start()

    def start(self):
        self.daemon = self._stack.enter_context(RunningDaemon(self.config))
        self.daemon.until(self.daemon.is_ready)

    def send(self, records):
        with self.events.open("a") as file:
            print(*map(json.dumps, records), sep="\n", file=file)
        self._sent += sum("amount" in record for record in records)

    def predictions(self):
        lines = self.events.with_name(FILES["predictions"]).read_text().split("\n")[:-1]
        return list(map(json.loads, lines))

    def wait_for_predictions(self):
        self.daemon.until(lambda: len(self.predictions()) == self._sent)


@pytest.fixture
def shop(tmp_path, stack):
    return Shop(tmp_path, stack)


def has_ended(process):
    status = Path(f"/proc/{process}/stat")
    return not status.exists() or status.read_text().rpartition(") ")[2].startswith("Z")


def test_the_trainer_has_the_priority_of_the_stream_that_waits_for_it(shop):
    own, trainers = (
        os.getpriority(os.PRIO_PROCESS, each) for each in (shop.daemon.process.pid, shop.daemon.trainer)
    )
    assert trainers == own


def test_the_predictions_are_those_of_a_replay_whatever_befalls_the_trainer(shop, tmp_path):
    corrections = [label_of(event | {"label": 1 - event["label"]}) for event in EVENTS[:100]]
    shop.send([*EVENTS[:2_400], *corrections])
    shop.wait_for_predictions()
    daemon = shop.daemon
    assert (daemon.metric("trainer_up"), daemon.metric("trainer_restarts_total")) == (1, 0)

    os.kill(daemon.trainer, signal.SIGSTOP)
    waited = daemon.metric("trainer_wait_seconds_total")
    shop.send(EVENTS[2_400:3_200])
    daemon.until(lambda: daemon.metric("trainer_wait_seconds_total") > waited + 1)
    assert len(shop.predictions()) < 3_200
    assert daemon.metric("trainer_backlog_lessons") > 0
    assert daemon.request("/score", {"amount": 5, "risk": 0})[0] == daemon.request("/healthz")[0] == 200

    os.kill(daemon.trainer, signal.SIGKILL)
    shop.wait_for_predictions()
    assert (daemon.metric("trainer_up"), daemon.metric("trainer_restarts_total")) == (1, 1)
    assert "the trainer has died (exit code -9)" in daemon.log()

    trainer = daemon.trainer
    daemon.kill()
    eventually(lambda: has_ended(trainer))
    shop.start()
    shop.send(EVENTS[3_200:])
    shop.wait_for_predictions()
    version, trainer = shop.daemon.metric("model_version"), shop.daemon.trainer
    shop.daemon.stop()
    assert has_ended(trainer)
    assert shop.predictions() == replayed(
        shop.config, write_lines(tmp_path / "all.jsonl", [*EVENTS[:2_400], *corrections, *EVENTS[2_400:]])
    )
    assert (
        f"{version:,.0f}" in streamcost("inspect", tmp_path / "state").stdout.split("model version")[1][:30]
    )


@pytest.mark.parametrize(
    "command",
    [("undo", "--since", "2026-01-01T00:00:00Z", "--until", "2026-01-01T00:01:00Z"), ("forget", "id=t7")],
    ids=["undo", "forget"],
)
def test_the_stream_goes_on_while_the_trainer_applies_an_amendment(shop, command):
    shop.send(EVENTS[:1])
    shop.wait_for_predictions()
    shop.send(EVENTS[1:200])
    shop.wait_for_predictions()
    daemon = shop.daemon
    daemon.until(lambda: daemon.metric("trainer_backlog_lessons") == 0)
    os.kill(daemon.trainer, signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        try:
            waiting = daemon.metric("events_waiting")
            done = pool.submit(streamcost, command[0], shop.config, *command[1:], "--yes")
            daemon.until(
                lambda: daemon.metric("undone_labels_total") or daemon.metric("events_waiting") < waiting
            )
            time.sleep(1)  # For the rest of the sweep, during which a young model is still awaited.
            shop.send(EVENTS[200:400])
            shop.wait_for_predictions()
            assert not done.done()
        finally:
            os.kill(daemon.trainer, signal.SIGCONT)
    assert done.result().returncode == 0, done.result().stderr
    assert len({each["model_version"] for each in shop.predictions()[200:]}) == 1
    assert daemon.metric("model_version") > 330
    assert daemon.metric("undo_kept_lessons") == daemon.metric("model_version") - (command[0] == "forget")
