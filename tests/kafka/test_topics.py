"""Input topics as other programs leave them: compressed, transactional, compacted, deleted and made anew."""

import json
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from kafka.record import MemoryRecords

from streamcost.errors import GapError
from tests.support.apache_kafka.jars import java
from tests.support.brokers import Broker
from tests.support.daemon import RunningDaemon, write_config
from tests.support.payments import COSTS, label_of, payments, unlabelled
from tests.support.transport import flush, ids, numbered, opened, poll_until, predictions, take
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("_quick_survey")

CLIENTS = ("kafka-python", "confluent")
CODECS = {"gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}


@pytest.fixture
def local(listeners):
    """The shared broker even if STREAMCOST_TEST_KAFKA names another, for tests that look at its files."""
    return Broker(listeners["PLAINTEXT"])


def stored_batches(listeners, topic):
    batches = []
    for segment in sorted(Path(listeners["data"], f"{topic}-0").glob("*.log")):
        with suppress(FileNotFoundError):  # The cleaner has replaced it.
            batches += iter(MemoryRecords(segment.read_bytes()).next_batch, None)
    return batches


def open_transaction(broker, topic, records, name="payer"):
    producer = broker.producer(**{"transactional.id": f"{name}-{topic}"})
    producer.init_transactions(30)
    producer.begin_transaction()
    for record in records:
        producer.produce(topic, json.dumps(record), str(record["id"]), partition=0)
    assert producer.flush(30) == 0
    return producer


def test_every_codec_is_read_and_written(local, listeners, client):
    kafka, expected = local.kafka_section(client=client), []
    for codec in CODECS:
        producer = local.producer(**{"compression.type": codec})
        producer.produce(kafka["events"], json.dumps({"id": codec, "padding": "x" * 1000}))
        assert producer.flush(30) == 0
        expected.append(codec)
        with opened(kafka | {"options": {"compression_type": codec}}) as link:
            assert ids(take(link, len(expected))) == expected
            link.send(predictions([codec * 100]))
            flush(link)
    for role in ("events", "predictions"):
        assert [batch.compression_type for batch in stored_batches(listeners, kafka[role])] == [
            *CODECS.values()
        ]
    assert [prediction["id"] for prediction in local.read(kafka["predictions"])] == [c * 100 for c in CODECS]


def test_aborted_records_are_not_read_and_markers_are_no_lag(broker, client):
    kafka = broker.kafka_section(client=client)
    open_transaction(broker, kafka["events"], numbered(["aborted"])).abort_transaction(30)
    open_transaction(broker, kafka["events"], numbered(["kept"])).commit_transaction(30)
    with opened(kafka) as link:
        assert ids(take(link, 1)) == ["kept"]
        poll_until(link, lambda: link.lag() == {(kafka["events"], 0): 0})


def test_records_behind_an_open_transaction_are_lag_and_hold_up_no_other_partition(broker, client):
    kafka = broker.kafka_section(client=client, partitions=2)
    events = kafka["events"]
    producer = open_transaction(broker, events, numbered(["open"]))
    broker.write(events, numbered(["behind"]), partition=0)
    broker.write(events, numbered(["beside"]), partition=1)
    with opened(kafka) as link:
        assert ids(take(link, 1)) == ["beside"]
        assert link.lag() == {(events, 0): 2, (events, 1): 0}
        producer.commit_transaction(30)
        assert ids(take(link, 2)) == ["open", "behind"]


def test_a_compacted_transactional_topic_is_read_past_its_holes_and_empty_markers(local, listeners):
    eager = {"delete.retention.ms": "0", "min.cleanable.dirty.ratio": "0", "segment.ms": "1"}
    events = local.topic("events", config={"cleanup.policy": "compact"} | eager)
    open_transaction(local, events, numbered(["kept", "replaced"]), "steady").commit_transaction(30)
    # A producer's successor aborts its open transaction. The cleaner empties that marker, but keeps it.
    abandoned = open_transaction(local, events, numbered(["aborted"]))
    local.producer(**{"transactional.id": f"payer-{events}"}).init_transactions(30)
    del abandoned

    def has_an_empty_marker():
        local.write(events, numbered(["replaced"]))  # The cleaner runs only after a write.
        return any(b.is_control_batch and not b.records_count for b in stored_batches(listeners, events))

    eventually(has_an_empty_marker, every=0.3)
    local.write(events, numbered(["last"]))
    for client in CLIENTS:
        with opened(local.kafka_section(client=client, events=events)) as link:
            read = []
            while "last" not in read:
                read += ids(take(link, 1))
            assert [id for id in read if id != "replaced"] == ["kept", "last"]
            assert link.lag() == {(events, 0): 0}


@pytest.mark.parametrize("when", ["running", "stopped"])
def test_a_topic_made_anew_is_noticed_though_it_has_grown_past_the_offset(broker, client, when, monkeypatch):
    kafka = broker.kafka_section(client=client)
    events = kafka["events"]
    broker.write(events, numbered(["old"] * 3))

    def make_anew():
        broker.delete(events)
        broker.create(events, 1)
        broker.write(events, numbered(range(5)))

    with opened(kafka) as link:
        take(link, 3)
        if when == "running":
            make_anew()
            with pytest.raises(GapError, match="its topic was made anew"):
                take(link, 5)
        positions = link.positions()
    if when == "stopped":
        make_anew()
    with (
        opened(kafka, positions) as link,
        pytest.raises(GapError, match="its topic was made anew") as refusal,
    ):
        take(link, 1)
    monkeypatch.setenv("STREAMCOST_ACCEPT_GAPS", str(refusal.value).split("'")[-2])
    with opened(kafka, positions) as link:
        assert ids(take(link, 5)) == list(range(5))


def test_events_without_ids_or_timestamps_get_ids_that_differ_across_partitions(broker, client, tmp_path):
    kafka = broker.kafka_section(client=client, partitions=2)
    for partition in range(2):
        broker.write(kafka["events"], [b'{"amount": 20}'], partition=partition, timestamp=-1)
    assert [message.timestamp()[1] for message in broker.messages(kafka["events"])] == [-1, -1]
    with RunningDaemon(write_config(tmp_path, kafka=kafka, costs=COSTS)) as daemon:
        daemon.until(lambda: broker.settled(kafka["group"], kafka["events"]))
    found = sorted(prediction["id"] for prediction in broker.read(kafka["predictions"]))
    assert found == [f"{kafka['events']}[{partition}]@0" for partition in range(2)]


@pytest.mark.usefixtures("_java")
def test_kafkas_own_console_tools_feed_it_and_read_its_predictions(broker, stack, tmp_path):
    def console(tool, topic, *options, records=()):
        command = java(f"org.apache.kafka.tools.{tool}", "--bootstrap-server", broker.address, *options)
        lines = "".join(json.dumps(record) + "\n" for record in records)
        done = subprocess.run(
            [*command, "--topic", topic], input=lines, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    events, shared, topic = list(payments(200)), broker.kafka_section(partitions=2), broker.topic("labels", 3)
    # Java frames snappy and lz4 in ways of its own.
    for name, codec, as_record in ((shared["events"], "snappy", unlabelled), (topic, "lz4", label_of)):
        console("ConsoleProducer", name, "--compression-codec", codec, records=map(as_record, events))

    labels, daemons = {"silence": "drop", "sources": [{"topic": topic}]}, {}
    for client in CLIENTS:
        kafka = shared | {"client": client, "group": f"{shared['group']}-{client}"}
        config = write_config(tmp_path / client, kafka=kafka, costs=COSTS, labels=labels)
        daemons[client] = stack.enter_context(RunningDaemon(config))
    everything = ["--from-beginning", "--max-messages", 2 * len(events)]
    lines = console("consumer.ConsoleConsumer", shared["predictions"], *everything)
    assert sorted(json.loads(line)["id"] for line in lines) == sorted(2 * [event["id"] for event in events])
    for daemon in daemons.values():
        daemon.until(lambda: daemon.metric("labels_total") == len(events))  # noqa: B023
