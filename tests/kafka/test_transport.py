"""The same behaviour is asked of both clients."""

import json
import time
from contextlib import closing

import pytest

from streamcost.engine.partition import CAUGHT_UP
from streamcost.errors import ConfigError, TransportError
from streamcost.events.records import DeadLetter
from streamcost.kafka import reader, writer
from tests.support.brokers import FETCH, LIST_OFFSETS, PRODUCE
from tests.support.transport import flush, ids, numbered, opened, poll_until, predictions, take
from tests.support.waiting import eventually

NOT_LEADER, MESSAGE_TOO_LARGE, NOT_ENOUGH_REPLICAS, NOT_AUTHORIZED, UNKNOWN_ERROR = 6, 10, 19, 29, -1
REPLICA_NOT_AVAILABLE, NETWORK_EXCEPTION, LISTENER_NOT_FOUND, UNKNOWN_TOPIC_ID = 9, 13, 72, 100


pytestmark = pytest.mark.usefixtures("_quick_survey")


def test_records_come_decoded_with_their_place_and_time(broker, client):
    kafka = broker.kafka_section(client=client)
    broker.write(kafka["events"], [b"{}", b"\xff\xfe", None], timestamp=1_700_000_000_250)
    with opened(kafka) as link:
        records = take(link, 3)
        assert [letter.record for letter in records.faults[:2]] == ["{}", "\\xff\\xfe"]
        assert records.skipped.tolist() == [False, False, True]
        assert records.position(2) == f"{kafka['events']}[0]@2"
        assert records.timestamps[0] == 1_700_000_000.25
        assert link.positions()[f"{kafka['events']}[0]"] == 3


def test_outputs_reach_their_topics_and_are_placed_as_java_places_them(broker, client):
    kafka = broker.kafka_section(client=client, partitions=5)
    broker.write(kafka["events"], numbered(range(40)))
    with opened(kafka) as link:
        link.send(predictions(ids(take(link, 40)), [DeadLetter("empty", "why", "here@1", "")]))
        flush(link)
    places = [{m.key(): m.partition() for m in broker.messages(kafka[t])} for t in ("events", "predictions")]
    assert places[0] == places[1]
    assert broker.read(kafka["dead_letters"]) == [
        {"reason": "empty", "detail": "why", "source": "here@1", "record": ""}
    ]


def test_saved_positions_count_and_committed_offsets_do_not(broker, client):
    kafka = broker.kafka_section(client=client)
    broker.write(kafka["events"], numbered(range(10)))
    with opened(kafka) as link:
        take(link, 10)
        assert broker.committed(kafka["group"], kafka["events"]) == [0]
        link.positions()
        link.commit()
    assert broker.committed(kafka["group"], kafka["events"]) == [10]
    with opened(kafka, {f"{kafka['events']}[0]": 7, "history.csv": {"records": 5}}) as link:
        assert ids(take(link, 3)) == [7, 8, 9]


@pytest.mark.parametrize(
    ("start", "first"), [("earliest", 0), ("latest", 3), ("2023-11-14T22:13:21Z", 1), ("2999-01-01", 3)]
)
def test_start_says_where_to_begin(broker, client, start, first):
    kafka = broker.kafka_section(client=client, start=start)
    for number in range(3):
        broker.write(kafka["events"], [{"id": number}], timestamp=1_700_000_000_000 + 1000 * number)
    with opened(kafka) as link:
        poll_until(link, link.positions)
        broker.write(kafka["events"], [{"id": 3}])
        assert ids(take(link, 4 - first)) == list(range(first, 4))


def test_an_added_partition_is_read_from_its_start(broker, client):
    kafka = broker.kafka_section(client=client, start="latest")
    with opened(kafka) as link:
        poll_until(link, link.positions)
        broker.grow(kafka["events"], 2)
        broker.write(kafka["events"], [{"id": "while running"}], partition=1)
        assert ids(take(link, 1)) == ["while running"]
        positions = link.positions()
    broker.grow(kafka["events"], 3)
    broker.write(kafka["events"], [{"id": "while stopped"}], partition=2)
    with opened(kafka, positions) as link:
        assert ids(take(link, 1)) == ["while stopped"]


def test_an_offset_that_aged_out_stops_it_until_that_gap_is_accepted(broker, client, monkeypatch):
    kafka = broker.kafka_section(client=client)
    for number in range(6):
        broker.write(kafka["events"], [{"id": number}])
    broker.trim(kafka["events"], 0, 4)
    source = f"{kafka['events']}[0]"
    monkeypatch.setenv("STREAMCOST_ACCEPT_GAPS", f"{source}@2")
    with opened(kafka, {source: 1}) as link, pytest.raises(TransportError) as refusal:
        take(link, 1)
    assert f"offsets 1 to 3 of {source} are gone" in str(refusal.value)
    assert f"STREAMCOST_ACCEPT_GAPS='{source}@1'" in str(refusal.value)
    with opened(kafka, {source: 2}) as link:
        assert ids(take(link, 2)) == [4, 5]


def test_a_gap_that_opens_while_running_stops_it(broker, client):
    kafka = broker.kafka_section(client=client)
    with opened(kafka) as link:
        poll_until(link, link.positions)
        link.poll(0)
        link.reader._consumer.pause(*link.reader.positions())
        time.sleep(0.2)
        for number in range(3):
            broker.write(kafka["events"], [{"id": number}])
        broker.trim(kafka["events"], 0, 2)
        link.reader._consumer.resume(*link.reader.positions())
        with pytest.raises(TransportError, match="offsets 0 to 1 of"):
            take(link, 1)


def test_an_offset_past_the_end_of_a_new_topic_stops_it(broker, client):
    kafka = broker.kafka_section(client=client)
    broker.write(kafka["events"], numbered(range(3)))
    with (
        opened(kafka, {f"{kafka['events']}[0]": 50}) as link,
        pytest.raises(TransportError, match="offset 50, but now ends at 3"),
    ):
        take(link, 1)


@pytest.mark.parametrize("role", ["events", "predictions"])
def test_a_missing_topic_is_named_and_not_created(broker, client, role):
    kafka = broker.kafka_section(client=client, **{role: "misspelt"})
    with opened(kafka) as link, pytest.raises(ConfigError, match="no topic 'misspelt'"):
        take(link, 1)


def test_it_waits_for_a_broker_that_is_away_and_loses_nothing(faulty, client):
    kafka = faulty.kafka_section(client=client)
    faulty.write(kafka["events"], numbered(range(5)))
    with faulty.away():
        link = opened(kafka).thing
        assert not link.poll(0.5)
        assert link.obstacle() == "Kafka is away"
    with closing(link):
        assert ids(take(link, 5)) == list(range(5))
        assert link.obstacle() is None
        with faulty.away():
            link.send(predictions(range(5)))
            poll_until(link, link.obstacle)
            assert not link.flush(0.1)
        flush(link)
        faulty.write(kafka["events"], numbered([5]))
        assert ids(take(link, 1)) == [5]
    assert [p["id"] for p in faulty.read(kafka["predictions"])] == list(range(5))


def test_nothing_is_read_while_too_many_outputs_are_open(faulty, client, monkeypatch):
    monkeypatch.setattr(writer, "OPEN_MESSAGES", 10)
    kafka = faulty.kafka_section(client=client)
    with opened(kafka) as link:
        poll_until(link, link.positions)
        faulty.write(kafka["events"], numbered([1]))
        faulty.fail(PRODUCE, [NOT_ENOUGH_REPLICAS] * 1000)
        link.send(predictions(range(11)))
        poll_until(link, lambda: link.obstacle() == "Kafka takes no output")


@pytest.mark.parametrize("code", [NOT_LEADER, MESSAGE_TOO_LARGE, NOT_ENOUGH_REPLICAS, UNKNOWN_ERROR])
def test_a_failed_send_is_made_again_before_a_flush_succeeds(faulty, client, code):
    kafka = faulty.kafka_section(client=client)
    with opened(kafka) as link:
        poll_until(link, link.positions)
        faulty.fail(PRODUCE, [code, code])
        for number in range(4):
            link.send(predictions([number]))
            link.poll(0.05)
        flush(link)
    assert {p["id"] for p in faulty.read(kafka["predictions"])} == set(range(4))


@pytest.mark.parametrize("api_key", [PRODUCE, FETCH, LIST_OFFSETS])
def test_errors_that_the_protocol_calls_retriable_are_retried(faulty, client, api_key):
    kafka = faulty.kafka_section(client=client)
    faulty.write(kafka["events"], numbered([1]))
    # Twice, since a writer bears a few refusals of any kind.
    faulty.fail(api_key, 2 * [REPLICA_NOT_AVAILABLE, NETWORK_EXCEPTION, LISTENER_NOT_FOUND, UNKNOWN_TOPIC_ID])
    with opened(kafka) as link:
        link.send(predictions(ids(take(link, 1))))
        flush(link)
    assert {prediction["id"] for prediction in faulty.read(kafka["predictions"])} == {1}


def test_a_lasting_refusal_stops_it_with_the_topics_name(faulty, client):
    kafka = faulty.kafka_section(client=client)
    with opened(kafka) as link:
        poll_until(link, link.positions)
        faulty.fail(PRODUCE, [NOT_AUTHORIZED] * 50)
        link.send(predictions([1]))
        with pytest.raises(TransportError, match=f"(?i){kafka['predictions']}.*authoriz"):
            flush(link)


def test_a_backlog_of_partitions_is_read_in_step(broker, client, monkeypatch):
    monkeypatch.setattr(reader, "ENOUGH_BYTES", 25_000)
    kafka = broker.kafka_section(client=client, partitions=3)
    producer = broker.producer(**{"batch.num.messages": 100})
    for number in range(6000):
        value = json.dumps({"id": number, "padding": "x" * 600})
        producer.produce(kafka["events"], value, partition=number % 3, timestamp=1_700_000_000_000 + number)
    producer.flush(60)
    with opened(kafka) as link:
        assert ids(take(link, 6000)) == list(range(6000))


@pytest.mark.parametrize("clock", ["their own", "kafka's"])
def test_labels_do_not_outrun_their_events(broker, client, clock):
    kafka = broker.kafka_section(client=client)
    topic = broker.topic("labels")
    labels = {"silence": "drop", "sources": [{"topic": topic, "value": 1}]}
    producer = broker.producer(**{"batch.num.messages": 100})
    labelled = range(0, 5000, 50)
    for target, numbers, delay in ((topic, labelled, 20), (kafka["events"], range(5000), 0)):
        for number in numbers:
            fields = {"id": number, "cost_fn": 1, "cost_fp": 1, "padding": "x" * 600}
            if clock == "their own":
                producer.produce(target, json.dumps(fields | {"time": number + delay}))
            else:
                producer.produce(target, json.dumps(fields), timestamp=1_700_000_000_000 + number + delay)
        producer.flush(60)

    with opened(kafka, labels=labels) as link:
        seen, label_counts, held_back = set(), [], False
        while len(label_counts) < len(labelled):
            records = take(link, 1)
            seen.update(ids(records.where(records.scorable)))
            due = ids(records.where(records.labels == 1))
            assert seen >= set(due)
            # Labels that are held back hold up no wait.
            assert not due or link.label_progress.here >= link.backlog.event_time
            label_counts += [len(seen)] * len(due)
            assert link.positions()[f"{topic}[0]"] == len(label_counts)
            held_back |= len(label_counts) < len(labelled)
        assert held_back
        assert label_counts[0] < 2500, "labels are learned on the way, not after the backlog"
        eventually(lambda: not link.poll(0.05) and link.label_progress == CAUGHT_UP)
