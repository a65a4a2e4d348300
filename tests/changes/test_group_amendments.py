"""Undos and erasures that a worker was not there for."""

import re
import shutil

from streamcost.cli import main
from streamcost.consent import CONSENT
from tests.support.group import Group, booked, summed
from tests.support.payments import START, payments

QUICK = {"model": {"voters": ["linear"]}, "decision": {"reasons": 0}, "history": {"keys": ["card"]}}
EVENTS = [event | {"card": f"card-{number % 20}"} for number, event in enumerate(payments(200))]
FIRST_HOUR = ("--since", str(START), "--until", str(START + 3_600))


def amend(config):
    """Takes out 60 labels, and then 10 events."""
    assert not main(["undo", str(config), *FIRST_HOUR, "--yes"])
    assert not main(["forget", str(config), "card=card-3", "--yes"])


def test_a_daemons_amendments_hold_in_the_group_that_replaces_it(broker, tmp_path, stack):
    group = Group(broker, tmp_path, stack, "confluent", partitions=2, **QUICK)
    single = {key: value for key, value in group.kafka.items() if key != "lessons"}
    daemon = group.start("a", single)
    for part in (EVENTS[:60], EVENTS[60:]):  # So that the first hour's labels are all heard within it.
        broker.write(group.kafka["events"], part)
        daemon.until(group.settled)
    amend(group.config("a", single))
    daemon.stop()

    a = group.start("a")
    a.until(lambda: a.partitions() == 2)
    assert (a.metric("events_waiting"), booked(a)) == (190, 140)
    empty = group.start("empty")
    a.until(lambda: a.partitions() == empty.partitions() == 1)
    assert summed("events_waiting", a, empty) == 190
    group.write(labels=[event for event in EVENTS[:60] if event["card"] != "card-3"])
    a.until(lambda: booked(a, empty) == 140 + 57)


def test_a_worker_that_was_away_for_longer_than_the_lessons_are_kept(broker, tmp_path, stack):
    group = Group(broker, tmp_path, stack, "confluent", partitions=1, **QUICK)
    broker.write(group.kafka["events"], EVENTS)
    a = group.start("a")
    a.until(lambda: group.settled() and a.metric("model_version") > 190)
    a.stop()
    for name in ("alone", "joining"):
        shutil.copytree(tmp_path / "a" / "state", tmp_path / name / "state")
    a = group.start("a")
    a.until(a.partitions)
    amend(group.config("elsewhere"))
    version = a.metric("model_version")
    a.stop()
    group.trim(1, group.kafka["lessons"])

    status, log = group.start("alone").failure()
    assert status == 1
    assert re.search(r"lacks the undo or forget with the number \d+, \d+", log)
    assert f"{CONSENT}='{group.kafka['lessons']}@amendment-" in log

    a = group.start("a")
    a.until(a.partitions)
    joining = group.start("joining")
    # A scrape has neither while the worker wipes what it has erased.
    joining.until(lambda: joining.metric("history_entities") == 19)
    assert joining.until(lambda: joining.metric("model_version")) == version < 150
