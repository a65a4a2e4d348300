"""In the daemon, a verdict of the desk that is taken back leaves the ledger and the model."""

import math
import random
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pytest

from streamcost.engine.labels.policy import DESK_ORIGIN
from streamcost.engine.learn import trainer
from streamcost.engine.undo.amendments import Undo
from tests.support.changes import ask
from tests.support.daemon import as_toml
from tests.support.desk import SHOP, START
from tests.support.documents import settings_of, tickets
from tests.support.streams import QuickDriver, unlabelled

PAYMENTS = {"costs": SHOP["costs"], "history": {"keys": ["card"]}}
KINDS = {
    "payments": (PAYMENTS, 1),
    "silence": (PAYMENTS | {"labels": {"silence": "negative", "wait": "12h"}}, 1),
    "classes": (settings_of("classes"), "login"),
    "tags": (settings_of("tags"), ["urgent"]),
}


def stream(kind, count=150):
    if kind in ("classes", "tags"):
        return tickets(count, kind=kind)
    rng = random.Random(0)
    labels = [int(rng.random() < 0.2) for _ in range(count)]
    events = [
        {"id": f"t{n}", "time": START + 600 * n, "amount": rng.randrange(99), "card": f"c{n % 20}"}
        | {"risk": rng.gauss(2 * label, 1), "label": label}
        for n, label in enumerate(labels)
    ]
    return [event if event["label"] or kind == "payments" else unlabelled(event) for event in events]


def verdict(label, event_id="t60"):
    return {"@source": "desk", "id": event_id} | ({"@withdrawn": True} if label is None else {"label": label})


NOTHING = verdict(None, "t59")
"""A record that changes nothing, but takes a place in its step. A few close it, and the model learns."""


class After(NamedTuple):
    ledger: object
    learned: int
    desk_lessons: list
    probe: object


def after(kind, early=(), late=(), undo=False, **sections):
    """What the engine holds after records about one event: some right behind it, and some many steps on."""
    events = stream(kind)
    with (
        TemporaryDirectory() as folder,
        QuickDriver(as_toml(KINDS[kind][0] | sections), Path(folder)) as driver,
    ):
        driver.send([*events[:60], unlabelled(events[60]), *early, *events[61:90]])
        driver.send(list(map(unlabelled, events[90:120])))
        driver.restart()
        if undo:
            ask(driver, Undo(since=-math.inf, source="desk"))
        driver.send([*late, *[NOTHING] * 10, *map(unlabelled, events[120:])])
        assert driver.dead_letters == []
        [probe] = driver.score([unlabelled(events[60]) | {"id": "probe", "time": events[-1]["time"]}])
        _, lessons = driver.engine.task.training.runner.trainer.archive.lesson_rows()
        own = lessons[(lessons["origin"] == DESK_ORIGIN) & ~lessons["retracts"]]
        return After(driver.status.ours, sum(driver.status.lessons), own["label"].tolist(), probe)


@pytest.mark.parametrize("kind", KINDS)
def test_taking_back_does_to_the_ledger_the_history_and_the_model_what_an_undo_does(kind, monkeypatch):
    # Among so few lessons one wrong label contaminates a span, which an undo ends a step sooner.
    monkeypatch.setattr(trainer, "contamination_of", lambda *_: None)
    said = [verdict(KINDS[kind][1])]
    given, taken_back = after(kind, said), after(kind, said, [verdict(None)])
    assert taken_back == after(kind, said, [NOTHING], undo=True)
    assert taken_back.desk_lessons == [] != given.desk_lessons
    assert taken_back.learned < given.learned
    assert taken_back.ledger != given.ledger
    assert taken_back.probe != given.probe


def test_one_that_is_taken_back_within_its_step_is_never_learned_even_without_undo():
    events = stream("payments", 300)
    with QuickDriver(as_toml(PAYMENTS | {"state": {"undo": "0s"}})) as driver:
        driver.send([*events[:60], unlabelled(events[60]), *events[61:]])
        while driver.engine.steps.start < driver.offset:
            driver.send([NOTHING])
        learned = sum(driver.status.lessons)
        driver.send([verdict(1), verdict(None), *[NOTHING] * 20])
        assert sum(driver.status.lessons) == learned
        driver.send([verdict(1), *[NOTHING] * 20])
        assert sum(driver.status.lessons) == learned + 1


@pytest.mark.parametrize("label", [0, 1])
def test_a_verdict_that_follows_is_the_only_one_that_is_learned(label):
    again = after("payments", [verdict(1)], [verdict(None), verdict(None), verdict(label)])
    assert again.desk_lessons == [bool(label)]
    assert again.learned == after("payments").learned + 1


def test_a_report_outranks_the_desk_though_no_source_is_listed_and_is_not_taken_back():
    report = {"id": "t60", "label": 1}
    reported = after("payments", [report])
    for late in ([verdict(0)], [verdict(0), verdict(None)], [verdict(None)]):
        result = after("payments", [report], late)
        assert (result.ledger.never, result.probe) == (reported.ledger.never, reported.probe)


def test_in_a_large_model_it_leaves_the_ledger_at_once_and_the_model_with_the_next_undo(monkeypatch):
    monkeypatch.setattr(trainer, "MOST_FOR_A_WITHDRAWAL", 10)
    waiting = after("payments", [verdict(1)], [verdict(None)])
    assert (waiting.ledger, waiting.desk_lessons) == (
        after("payments", [verdict(1)], undo=True).ledger,
        [True],
    )

    events = stream("payments")
    with QuickDriver(as_toml(PAYMENTS)) as driver:
        driver.send([*events[:60], unlabelled(events[60]), verdict(1), *events[61:90], verdict(None)])
        driver.send(events[90:])
        learned = sum(driver.status.lessons)
        ask(driver, Undo(since=0, source="some other"))
        assert sum(driver.status.lessons) == learned - 1
