"""A wave of corrections makes the model learn its lessons again, for however long that takes."""

import pytest

from streamcost.config import config_of
from streamcost.engine.learn.trainer import Trainer
from streamcost.events.records import Record
from streamcost.serve.vitals import STUCK_AFTER, Vitals
from tests.support.operations import config_with, served
from tests.support.payments import COSTS, label_of
from tests.support.peer import Peer
from tests.support.streams import Driver, payments

EVENTS = payments(500)
CORRECTED = [*EVENTS[:300], *(label_of(e | {"label": 1 - e["label"]}) for e in EVENTS[:60]), *EVENTS[300:]]


class Probe:
    """Asks whether the loop is alive, each time a minute after the last beat."""

    def __init__(self, stored):
        self.now = 0.0
        self.vitals = Vitals(lambda: self.now, lambda: stored.is_occupied)

    def wait(self):
        self.now += STUCK_AFTER + 1


@pytest.fixture
def during_relearning(monkeypatch):
    """Takes a function, and gives the list of what that returned during each relearning."""

    def watch(look):
        seen, relearn = [], Trainer._relearn

        def watched(trainer, undo, **options):
            seen.append(look())
            relearn(trainer, undo, **options)

        monkeypatch.setattr(Trainer, "_relearn", watched)
        return seen

    return watch


def test_a_daemons_probe_stays_good(during_relearning):
    with (
        Driver(config_with('[model]\nvoters = ["linear"]')) as driver,
        served(driver, (probe := Probe(driver.stored)).vitals) as client,
    ):

        def statuses():
            probe.wait()
            return client.get("/healthz").status, client.get("/metrics").status

        seen = during_relearning(statuses)
        with driver.stored.changing():
            driver.send(CORRECTED)
        assert seen == [(200, 200)]
        assert client.get("/healthz").status == 200  # The loop has yet to end its turn.
        assert statuses()[0] == 503


def test_a_workers_probe_stays_good(during_relearning, tmp_path):
    with Peer(config_of({"costs": COSTS, "model": {"voters": ["linear"]}}), tmp_path) as worker:
        worker.start(0, {"events": 0})
        probe = Probe(worker._stored)
        seen = during_relearning(lambda: probe.wait() or probe.vitals.alive())
        for start in range(0, len(CORRECTED), 20):
            worker.process([Record("events", n, CORRECTED[n]) for n in range(start, start + 20)])
            worker.read(worker.messages())
    assert seen == [True]
