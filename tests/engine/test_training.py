"""Results come into force at set counts of records, wherever the trainer runs and however far ahead it is."""

import os
import random
import signal

import pytest

from streamcost.engine import pace
from streamcost.trainer_process import process
from streamcost.trainer_process.process import TrainerProcess
from tests.support.changes import UNDO, ask, card_payments, flipped
from tests.support.mixed import LATE_COSTS, TEXT, mixed_events
from tests.support.payments import label_of
from tests.support.streams import (
    PAYMENT_COSTS,
    Driver,
    QuickDriver,
    in_quick_succession,
    payments,
    quick_run,
    run,
)

pytestmark = pytest.mark.slow
LINEAR = 'model.voters = ["linear"]\n'


class ApartDriver(Driver):
    """Its trainer has a process of its own."""

    def _new_trainer(self):
        return TrainerProcess(self.directory)

    def refresh(self):
        """Have the trainer copy itself, as a daemon does before a checkpoint."""
        self.trainer.refresh()
        while self.trainer.is_busy:
            self.stored.pause(0.005)
        self.save()


@pytest.fixture(autouse=True)
def early_lag(monkeypatch):
    """A lag of a whole step from the 128th record on, so that short streams have one."""
    monkeypatch.setattr(pace, "_RECORDS_FOR_EACH_IN_A_STEP", 16)
    monkeypatch.setattr(pace, "_RECORDS_FOR_EACH_OF_LAG", 16)


def with_classes(events):
    return [event | {"label": event["shop"] if event["label"] else "none"} for event in events]


def with_tags(events):
    return [event | {"label": ["fraud"] * event["label"] + [event["shop"]]} for event in events]


def corrected(events):
    """After 300 events, the labels of the first 60 are reversed."""
    return [*events[:300], *(label_of(e | {"label": 1 - e["label"]}) for e in events[:60]), *events[300:]]


KINDS = {
    "corrections": (PAYMENT_COSTS, corrected),
    "text and late costs": (TEXT + LATE_COSTS, list),
    "any River learner": ('costing.learner = "naive_bayes"\n' + PAYMENT_COSTS, list),
    "classes": (TEXT + "[classes]", with_classes),
    "tags": (PAYMENT_COSTS + "[tags.fraud]\n[tags.a]", with_tags),
}


@pytest.mark.parametrize(("config", "change"), KINDS.values(), ids=KINDS)
def test_a_trainer_apart_gives_the_same_predictions_whenever_it_is_saved(config, change, tmp_path):
    records, rng = change(mixed_events(600)), random.Random(0)
    with ApartDriver(config, tmp_path) as apart:
        while apart.offset < len(records):
            apart.send(records[apart.offset : apart.offset + rng.randint(1, 60)])
            rng.choice([apart.refresh, apart.refresh, apart.save, apart.restart, list, list, list])()
    inline = run(records, config)
    assert inline.predictions[-1].ready
    assert apart.predictions == inline.predictions


def test_the_lessons_of_a_step_come_into_force_a_lag_after_its_end():
    with QuickDriver(LINEAR + PAYMENT_COSTS) as driver:
        driver.send(in_quick_succession(payments(1_000)))
        assert driver.status.pending_lessons > 30
    # Every event is a lesson, so this is how many events the model lacks when it scores each.
    lacking = [number - each.model_version for number, each in enumerate(driver.predictions)]
    assert min(lacking[50:100]) == 0
    assert min(lacking[500:]) > 25


def test_a_wave_of_corrections_gets_more_time_than_a_step(monkeypatch):
    monkeypatch.setattr("streamcost.engine.learn.training._RELEARNED_IN_A_RECORD", 2)
    events = in_quick_succession(payments(900))
    versions = [
        each.model_version for each in quick_run(corrected(events), LINEAR + PAYMENT_COSTS).predictions
    ]
    longest = max(set(versions), key=versions.count)
    assert versions.count(longest) > 150
    assert versions[-1] > longest + 150


def test_a_trainer_that_dies_is_replaced_with_all_that_it_had(tmp_path, monkeypatch):
    monkeypatch.setattr(process, "_LEAST_SECONDS_BETWEEN_STARTS", 0)
    records, config = corrected(payments(600)), LINEAR + PAYMENT_COSTS
    with ApartDriver(config, tmp_path) as apart:
        apart.send(records[:150])
        apart.refresh()
        apart.send(records[150:250])
        apart.trainer.refresh()  # This copy gets into no checkpoint, and the corrections need its lessons.
        apart.send(records[250:340])
        os.kill(apart.trainer.pid, signal.SIGKILL)
        apart.send(records[340:])
        assert (apart.trainer.restarts, apart.trainer.is_up) == (1, True)
    assert apart.predictions == run(records, config).predictions


def test_an_undo_gives_the_same_model_wherever_the_trainer_runs(tmp_path):
    events, config, outcomes = flipped(card_payments(7)[3_000:]), LINEAR + PAYMENT_COSTS, []
    for kind in (Driver, ApartDriver):
        with kind(config, tmp_path / kind.__name__) as driver:
            driver.send(events[:800])
            getattr(driver, "refresh", driver.save)()
            driver.send(events[800:1_600])
            removal = ask(driver, UNDO).removal
            driver.restart()
            outcomes.append((removal, driver.send(events[1_600:])))
    assert outcomes[0][0].lessons > 600
    assert outcomes[0] == outcomes[1]
