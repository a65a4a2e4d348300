"""Labels that are in another partition than their events, among workers without a broker."""

import random

import pytest

from streamcost.engine.learn import gate
from streamcost.events.decoder import Decoder
from streamcost.group.handover import Handover
from streamcost.group.messages import decode_entry
from streamcost.opening import open_engine
from tests.support.payments import label_of, payments, unlabelled
from tests.support.peer import assert_each_taught_once, booked, in_order, positions_after, taught
from tests.support.streams import NOTHING_READ, assert_same, unruly_stream

pytestmark = pytest.mark.slow

PARTITIONS = range(3)


def settings(silence):
    labels = {"wait": "6h", "silence": silence, "sources": [{"topic": "labels"}]}
    return {"labels": labels, "model": {"voters": ["bmpm"]}}


def starts(number):
    return {f"events[{number}]": 0, f"labels[{number}]": 0}


class Cluster:
    """Stands in for Kafka: the partitions' records, their commits, and the log."""

    def __init__(self, workers, timed, place):
        """`place` gives the partition of each (time, source, fields)."""
        self.workers, self.log, self.predictions = workers, [], []
        placed = [(place(*entry), entry) for entry in sorted(timed, key=lambda entry: entry[0])]
        own = [[entry for at, entry in placed if at == number] for number in PARTITIONS]
        self.times = [[time for time, *_ in entries] for entries in own]
        self.records = [in_order(own[number], workers[0].config, f"[{number}]") for number in PARTITIONS]
        self.done, self.commits = [0] * len(PARTITIONS), {}
        self.owners = [workers[number % len(workers)] for number in PARTITIONS]
        for worker in workers:
            worker.core.holdings.divide_among(len(PARTITIONS))
        for number in PARTITIONS:
            self.owners[number].start(number, starts(number))

    def advance(self, until):
        for number, owner in enumerate(self.owners):
            end = sum(time < until for time in self.times[number])
            self.predictions += owner.process(
                self.records[number][self.done[number] : end], number
            ).predictions
            self.done[number] = end

    def publish(self):
        self.log += [message for worker in self.workers for message in worker.messages()]

    def exchange(self):
        """Enough rounds for an offer, its claim, and the lesson."""
        for _ in range(3):
            self.publish()
            for worker in self.workers:
                worker.read(self.log[worker.core.log.offset :])

    def owned_by(self, worker):
        return [number for number in PARTITIONS if self.owners[number] is worker]

    def checkpoint(self, worker):
        self.publish()
        for number in self.owned_by(worker):
            positions = positions_after(self.records[number][: self.done[number]], starts(number))
            self.commits[number] = worker.core.checkpoint(number, positions), self.done[number]
        worker.save()

    def assign(self, number, worker):
        handover, self.done[number] = self.commits[number]
        if worker not in self.workers:
            self.workers.append(worker)
            worker.core.holdings.divide_among(len(PARTITIONS))
        worker.read(self.log[worker.core.log.offset :])
        worker.take_over(handover, self.records[number], number, starts(number))
        self.owners[number] = worker

    def finish(self):
        self.advance(float("inf"))
        self.exchange()
        for number, owner in enumerate(self.owners):
            owner.let_time_pass(number)
        self.exchange()

    def total(self, name):
        return sum(worker.status.tally[name] for worker in self.workers)


def scattered(events, silence, seed):
    """Labels come up to 60 events late or 20 early. Ten more are for events that never come."""
    generator = random.Random(seed)
    timed = [(number, "events", unlabelled(event)) for number, event in enumerate(events)]
    timed += [
        (number + generator.uniform(-20, 60), "labels", label_of(event))
        for number, event in enumerate(events)
        if event["label"] or silence == "drop"
    ]
    timed += [(100 * number, "labels", {"id": f"unknown {number}", "label": 1}) for number in range(10)]
    return timed, lambda *_: generator.choice(PARTITIONS)


def move_and_crash(cluster, new_worker, generator):
    for worker in cluster.workers:
        cluster.checkpoint(worker)
    for until in range(0, 2_100, 30):
        cluster.advance(until)
        number, fate = generator.choice(PARTITIONS), generator.random()
        owner = cluster.owners[number]
        if fate < 0.2:  # It moves, while offers and claims are on their way.
            cluster.checkpoint(owner)
            owner.core.close(number)
            others = [worker for worker in cluster.workers if worker is not owner]
            heir = new_worker() if fate < 0.07 else generator.choice(others)
            cluster.assign(number, heir)
            cluster.checkpoint(heir)
        cluster.exchange()
        if fate > 0.85:  # What it has published stands, and the rest of its work is done again.
            owner.crash()
            for lost in cluster.owned_by(owner):
                cluster.assign(lost, owner)
            cluster.advance(until)
            cluster.exchange()
        for worker in cluster.workers if until % 90 == 0 else ():
            cluster.checkpoint(worker)
    cluster.finish()


@pytest.mark.parametrize(("seed", "max_waiting"), [(0, 10_000), (1, 10_000), (2, 150)])
def test_files_of_reports_and_stubs_are_booked_once_through_moves_and_crashes(new_worker, seed, max_waiting):
    events, generator = list(payments(2_000, seed)), random.Random(seed)
    own = settings("negative")
    own["labels"] |= {"wait": "10h", "max_waiting": max_waiting}
    timed = [(number, "events", unlabelled(event)) for number, event in enumerate(events)]
    frauds = [(number, event) for number, event in enumerate(events) if event["label"]]
    timed += [((number // 300 + 1) * 300 - 0.5, "labels", label_of(event)) for number, event in frauds]
    cluster = Cluster([new_worker(**own) for _ in range(2)], timed, lambda *_: generator.choice(PARTITIONS))
    move_and_crash(cluster, lambda: new_worker(**own), generator)
    assert booked(cluster.workers) == (len(frauds), len(events) - len(frauds))
    if max_waiting > len(events):
        assert_each_taught_once(cluster.log, events)
    else:
        assert cluster.total("evicted_events") > 1_000


@pytest.mark.parametrize("silence", ["drop", "negative"])
@pytest.mark.parametrize("seed", range(2))
def test_every_label_meets_its_event_once_through_moves_and_crashes(new_worker, silence, seed):
    events, generator = list(payments(2_000, seed)), random.Random(seed)
    cluster = Cluster([new_worker(**settings(silence)) for _ in range(2)], *scattered(events, silence, seed))
    move_and_crash(cluster, lambda: new_worker(**settings(silence)), generator)

    frauds = sum(event["label"] for event in events)
    assert len(cluster.workers) > 2
    assert booked(cluster.workers) == (frauds, len(events) - frauds)
    assert_each_taught_once(cluster.log, events)
    assert {worker.lessons for worker in cluster.workers} == {len(taught(cluster.log))}
    assert (cluster.total("unmatched_labels"), cluster.total("duplicate_labels")) == (10, 0)
    assert sum(worker.status.labels_waiting for worker in cluster.workers) == 0


def test_a_claimed_label_is_not_given_to_a_later_event_with_the_same_id(new_worker):
    events = [unlabelled(event) for event in payments(900)]
    events[500] |= {"id": "p10"}
    timed = [(number, "events", event) for number, event in enumerate(events)]
    timed.append((20, "labels", {"id": "p10", "label": 1}))
    cluster = Cluster(
        [new_worker(**settings("negative"))], timed, lambda _, source, __: int(source == "labels")
    )
    for until in range(0, 900, 30):
        cluster.advance(until)
        cluster.exchange()
    cluster.finish()
    assert booked(cluster.workers) == (1, 899)


def test_labels_that_are_keyed_like_their_events_are_not_forwarded(new_worker):
    events = list(payments(300))
    timed = [(number, "events", unlabelled(event)) for number, event in enumerate(events)]
    timed += [(number + 5, "labels", label_of(event)) for number, event in enumerate(events)]
    cluster = Cluster(
        [new_worker(**settings("drop"))], timed, lambda _, __, fields: int(fields["id"][1:]) % 3
    )
    cluster.finish()
    assert cluster.workers[0].lessons == 300
    assert not any((news := decode_entry(message).news) and news.offers for message in cluster.log)


@pytest.mark.parametrize("silence", ["drop", "negative"])
def test_a_group_keeps_the_labels_that_a_single_daemon_had_joined(new_worker, tmp_path, silence):
    events, worker = list(payments(300)), new_worker(**settings(silence))
    cluster = Cluster([worker], *scattered(events, silence, seed=0))
    with open_engine(worker.config, tmp_path) as daemon:
        with daemon.changing() as engine:
            records = [record for partition in cluster.records for record in partition]
            engine.process(Decoder(worker.config).decode(records), labels=NOTHING_READ)
        daemon.save({})
    worker.restart(tmp_path)
    for number in PARTITIONS:
        own = cluster.records[number]
        cluster.commits[number] = Handover(positions_after(own, starts(number)), starts(number)), len(own)
        cluster.assign(number, worker)
        cluster.exchange()
    cluster.finish()
    frauds = sum(event["label"] for event in events)
    assert booked([worker]) == (frauds, len(events) - frauds)


def test_polls_and_restarts_change_none_of_a_workers_predictions(new_worker, monkeypatch):
    monkeypatch.setattr(gate, "WARM_UP", 300)
    sections = {"labels": {"wait": "2h"}, "decision": {"max_flags": 60, "per": "3h", "audit_rate": 0.2}}
    timed = [(number, "events", value) for number, value in enumerate(unruly_stream(1_500, seed=4))]

    def run(seed):
        """With a seed, in small polls and with restarts. The log, an input too, is the same either way."""
        generator, publications, restarted_at = random.Random(seed), random.Random(7), []
        # One partition after the other, since Kafka gives partitions no common order.
        cluster = Cluster([worker := new_worker(**sections)], timed, lambda time, *_: time // 200 % 3)
        for until in range(200, len(timed) + 200, 200):
            published = publications.randrange(until - 199, until)
            polls = generator.sample(range(until - 199, until), 3) if seed else []
            for cut in sorted({published, *polls}):
                cluster.advance(cut)
                if cut == published:
                    cluster.publish()
                if cut == published and seed and generator.random() < 0.4:
                    restarted_at.append(worker.lessons)
                    cluster.checkpoint(worker)
                    worker.crash()
                    for number in PARTITIONS:
                        worker.take_over(cluster.commits[number][0], [], number, starts(number))
            cluster.advance(until)
            cluster.exchange()
        return cluster.predictions, restarted_at

    (whole, _), (cut, restarted_at) = run(seed=0), run(seed=1)
    assert sum(lessons > gate.WARM_UP for lessons in restarted_at) >= 2
    assert_same(cut, whole)
