"""Workers as real processes in a consumer group."""

import json
import shutil
from argparse import Namespace

import pytest

from streamcost.cli import check
from streamcost.errors import ConfigError
from tests.support.daemon import streamcost
from tests.support.group import Group
from tests.support.kills import cut
from tests.support.payments import payments, unlabelled


def test_from_one_worker_to_three_and_back_with_a_kill_and_a_lost_disk(broker, client, tmp_path, stack):
    group = Group(broker, tmp_path, stack, client)
    group.kafka["options"] |= {"session_timeout_ms": 6_000}
    # So few that a young model takes every label as a lesson, and they can be counted.
    events = list(payments(2_800))
    parts = cut(events, 7)
    rounds = zip([*parts, [], []], [[], [], *parts], strict=True)

    a = group.start("a")
    group.write(*next(rounds))
    group.write(*next(rounds))
    a.until(group.settled)

    b, c = group.start("b"), group.start("c")
    group.write(*next(rounds))
    a.until(lambda: sorted(worker.partitions() for worker in (a, b, c)) == [1, 1, 2])
    group.write(*next(rounds))
    a.until(group.settled)
    assert sum(worker.metric("events_total") for worker in (a, b, c)) == 1_600
    assert sum(worker.metric("events_waiting") for worker in (a, b, c)) == 1_600
    assert sum(worker.metric("ledger_events", policy="streamcost") for worker in (a, b, c)) == 800

    group.write(*next(rounds))
    a.until(lambda: a.metric("labels_total") and b.metric("labels_total"))
    b.kill()
    shutil.rmtree(tmp_path / "b" / "state")
    group.write(*next(rounds))
    b = group.start("b")
    a.until(lambda: b.partitions() and group.settled())

    probe = unlabelled(next(payments(1, seed=5, first=9_000)))

    def answers():
        return [json.loads(worker.request("/score", probe)[1]) for worker in (a, b, c)]

    a.until(lambda: all(group.lessons_taken_by(name) == 1_600 for name in "abc"))
    a.until(lambda: not any(worker.metric("trainer_backlog_lessons") for worker in (a, b, c)))
    assert answers() == [answers()[0]] * 3
    assert answers()[0]["ready"]

    group.write(*next(rounds))
    b.stop()
    group.write(*next(rounds))
    a.until(lambda: a.partitions() == c.partitions() == 2)
    c.stop()
    group.write(*next(rounds))
    a.until(group.settled)
    a.until(lambda: group.lessons_taken_by("a") >= len(events))
    assert a.metric("labels_waiting") == 0
    a.stop()

    assert {p["id"] for p in broker.read(group.kafka["predictions"])} == {event["id"] for event in events}
    assert len(set(group.lesson_ids())) == group.lessons_taken_by("a") == len(events)
    assert broker.read(group.kafka["dead_letters"]) == []


def test_a_partition_that_is_handed_over_in_peace_repeats_nothing(broker, client, tmp_path, stack):
    group = Group(broker, tmp_path, stack, client, partitions=2, state={"checkpoint_every": "1h"})
    events = list(payments(400))
    a = group.start("a")
    a.until(lambda: a.partitions() == 2)
    group.write(events)
    a.until(lambda: a.metric("events_total") == 400)
    b = group.start("b")
    b.until(b.partitions)
    group.write(labels=events)
    b.until(lambda: sum(worker.metric("ledger_events", policy="streamcost") for worker in (a, b)) == 400)
    assert b.metric("labels_total") > 0
    b.stop()
    a.until(lambda: a.partitions() == 2)
    a.stop()
    assert group.settled()
    assert len(broker.read(group.kafka["predictions"])) == 400


def test_a_worker_with_a_lasting_name_keeps_its_partition_over_a_restart(broker, client, tmp_path, stack):
    group = Group(broker, tmp_path, stack, client, partitions=2)

    def start(name):
        options = group.kafka["options"] | {"group_instance_id": name, "session_timeout_ms": 60_000}
        return group.start(name, group.kafka | {"options": options})

    events = list(payments(400))
    a = start("a")
    a.until(lambda: a.partitions() == 2)
    b = start("b")
    b.until(b.partitions)
    group.write(events)
    b.until(group.settled)
    b.stop()
    group.write(labels=events)
    b = start("b")
    b.until(lambda: sum(worker.metric("ledger_events", policy="streamcost") for worker in (a, b)) == 400)
    assert a.partitions() == b.partitions() == 1
    assert "records again" not in a.log() + b.log()


def test_a_group_takes_over_from_a_single_daemon_and_a_restart_reads_nothing_again(broker, tmp_path, stack):
    group = Group(broker, tmp_path, stack, partitions=2)
    single = {key: value for key, value in group.kafka.items() if key != "lessons"}
    events = list(payments(600))
    group.write(events, events[:200])
    daemon = group.start("a", single)
    daemon.until(group.settled)
    daemon.stop()

    group.write(labels=events[200:400])
    worker = group.start("a")
    worker.until(group.settled)
    worker.stop()
    assert "not made by a worker" in worker.log()
    assert "records again" in worker.log()

    group.write(labels=events[400:])
    worker = group.start("a")
    worker.until(lambda: group.lessons_taken_by("a") == 600)
    assert worker.metric("ledger_events", policy="streamcost") == 600
    worker.stop()
    assert "records again" not in worker.log()
    assert len(broker.read(group.kafka["predictions"])) == 600

    refused = streamcost("run", group.config("a", single))
    assert refused.returncode == 2
    assert "is a worker's" in refused.stderr


def test_topics_that_a_group_cannot_share_are_refused(broker, tmp_path, stack):
    group = Group(broker, tmp_path, stack)
    wide = group.kafka | {"lessons": broker.topic("lessons", 2)}
    with pytest.raises(ConfigError, match="has 2 partitions; it needs exactly one"):
        check.main(Namespace(config=group.config("a", wide)))
    frugal = Group(broker, tmp_path, stack, decision={"max_flags": 3, "per": "1d"})
    with pytest.raises(ConfigError, match="divides its 3 among 4 partitions"):
        check.main(Namespace(config=frugal.config("a")))
    group.labels = broker.topic("labels", 3)
    status, log = group.start("a").failure()
    assert status == 2
    assert f"{group.labels!r} has 3 partitions" in log
