"""Three ways to run one timeline: a replay, a daemon, and a group of two workers."""

import json
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from streamcost.config import load_config
from streamcost.engine.labels.scored import is_booked
from streamcost.engine.labels.waiting import WaitingEvents
from streamcost.group.messages import decode_entry
from streamcost.monitor.status import status_of
from streamcost.opening import open_copy
from streamcost.state.store import Store
from tests.support.daemon import RunningDaemon, streamcost, write_config
from tests.support.payments import COSTS, read_lines, write_lines
from tests.support.reports import records

PARTITIONS = 2
SETTINGS = {"costs": COSTS, "decision": {"reasons": 0}}


@dataclass
class Result:
    predictions: dict
    """By id."""
    statuses: list
    """Of each process."""
    log: str
    positives_taught: int
    unbooked_frauds: int
    """The waiting events that have been reported, and are booked when their wait ends."""

    def total(self, name):
        return sum(status.tally[name] for status in self.statuses)

    def flags(self, events):
        return [self.predictions[event["id"]]["flag"] for event in events]

    @property
    def probabilities(self):
        return {key: prediction["probability"] for key, prediction in self.predictions.items()}

    @property
    def booked(self):
        counts = Counter()
        for ours in (status.ours for status in self.statuses):
            counts["frauds"] += ours.true_positives + ours.false_negatives
            counts["good"] += ours.true_negatives + ours.false_positives
        return counts


def partition_of(record):
    return int(record["id"][1:]) % PARTITIONS


def saved_status(config):
    with Store.read(config.parent / "state") as store, open_copy(load_config(config), store.load()) as copy:
        return status_of(*copy)


def unbooked_frauds(configs):
    """Of a partition that two workers have on their disks, the copy that has come further counts."""
    copies = {}
    for config in configs:
        with Store.open(config.parent / "state") as store:
            held = store.load().engine.get("group", {}).get("partitions")
            tables = {0: store.waiting} if held is None else {n: store.partition(int(n)) for n in held}
            for number, table in tables.items():
                rows = WaitingEvents.concatenate(list(table.scan())).rows
                frauds = int(((rows["label"] == 1) & ~is_booked(rows)).sum())
                copies.setdefault(number, []).append((rows["offset"].max(initial=0), frauds))
    return sum(max(each)[1] for each in copies.values())


def by_id(predictions):
    return {prediction["id"]: prediction for prediction in predictions}


class Replay:
    name = "replay"

    def __init__(self, folder):
        self._folder = folder

    def __call__(self, arrivals, *, labels_file=False, parts=None, **labels):
        folder, config = self._folder, write_config(self._folder, labels=labels, **SETTINGS)
        filed = [arrival for arrival in arrivals if labels_file and arrival.is_report]
        inline = [arrival for arrival in arrivals if not (labels_file and arrival.is_report)]
        options = ["--labels", write_lines(folder / "reports.jsonl", records(filed))] if filed else []
        options += ["--predictions", folder / "out.jsonl", "--state", folder / "state"]
        done = streamcost("replay", config, write_lines(folder / "events.jsonl", records(inline)), *options)
        assert done.returncode == 0, done.stderr
        status, predictions = saved_status(config), by_id(read_lines(folder / "out.jsonl"))
        return Result(predictions, [status], done.stdout, status.lessons[1], unbooked_frauds([config]))


class OnKafka:
    """Kafka's timestamps are the times of arrival. All is written before the start, unless in `parts`."""

    def __init__(self, folder, broker, workers):
        self._folder, self._broker, self._workers = folder, broker, workers
        self.name = "group" if workers > 1 else "daemon"

    def __call__(self, arrivals, *, labels_file=False, parts=1, **labels):
        broker, forever = self._broker, {"retention.ms": -1}
        kafka = broker.kafka_section(events=broker.topic("events", PARTITIONS, config=forever))
        kafka["client"] = "confluent"  # The other takes as long to move a record as the engine to score it.
        topic = broker.topic("reports", PARTITIONS, config=forever)
        if self._workers > 1:
            kafka |= {"lessons": broker.topic("lessons"), "options": {"heartbeat_interval_ms": 300}}
        labels |= {"sources": [{"topic": topic}]}
        configs = [
            write_config(self._folder / str(number), kafka=kafka, labels=labels, **SETTINGS)
            for number in range(self._workers)
        ]
        with ExitStack() as stack:
            live = self._workers > 1 and parts > 1
            size = -(-len(arrivals) // parts)
            if not live:
                self._write(arrivals[:size], kafka["events"], topic)
            daemons = [stack.enter_context(RunningDaemon(config)) for config in configs]
            if live:
                daemons[0].until(lambda: [daemon.partitions() for daemon in daemons] == [1, 1])
            for start in range(0, len(arrivals), size):
                if start or live:
                    self._write(arrivals[start : start + size], kafka["events"], topic)
                daemons[0].until(lambda: broker.settled(kafka["group"], kafka["events"], topic), every=0.2)
            for daemon in daemons:
                daemon.stop()
        log = "".join(daemon.log() for daemon in daemons)
        configs = [config for config in configs if (config.parent / "state").exists()]
        statuses = list(map(saved_status, configs))
        positives = statuses[0].lessons[1]
        if self._workers > 1:  # A worker may stop before it has read the last lessons.
            entries = [decode_entry(message.value()) for message in broker.messages(kafka["lessons"])]
            positives = sum(int(entry.lessons.labels.sum()) for entry in entries)
        predictions = by_id(broker.read(kafka["predictions"]))
        return Result(predictions, statuses, log, positives, unbooked_frauds(configs))

    def _write(self, arrivals, events, reports):
        """Days are written in a moment, so reports that were sent a little later would be days late."""
        producer = self._broker.producer(**{"enable.idempotence": True})
        for topic in (reports, events):
            for time, record in (a for a in arrivals if a.is_report == (topic == reports)):
                value, timestamp = json.dumps(record), int(time * 1_000)
                producer.produce(topic, value, partition=partition_of(record), timestamp=timestamp)
            assert producer.flush(60) == 0


@pytest.fixture
def replay(tmp_path):
    return Replay(tmp_path / "replay")


@pytest.fixture(params=["replay", "daemon", "group"])
def run(request, tmp_path):
    if request.param == "replay":
        return Replay(tmp_path / "run")
    return OnKafka(tmp_path, request.getfixturevalue("broker"), workers=1 if request.param == "daemon" else 2)
