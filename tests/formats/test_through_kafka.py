"""Confluent's serializers write the messages, and Apache Kafka carries them."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry.common.protobuf import decimal_to_protobuf

from streamcost.cli import main
from streamcost.errors import TransportError
from streamcost.kafka.transport import KafkaTransport
from streamcost.opening import open_engine
from streamcost.serve.loop import Loop
from tests.support.daemon import write_config
from tests.support.payments import COSTS, payments
from tests.support.schemas import avro, config_for, logical, message_class, record_of
from tests.support.waiting import eventually

EVENTS = list(payments(40))
AVRO = record_of(
    id="string",
    time=logical("long", "timestamp-millis"),
    amount=logical("bytes", "decimal", precision=9, scale=2),
    risk="float",
    country={"type": "enum", "name": "Country", "symbols": ["FR", "DE", "NL", "XX"]},
    label=["null", "int"],
)
PROTOBUF = """
syntax = "proto3";
import "confluent/type/decimal.proto";
import "google/protobuf/timestamp.proto";
import "country.proto";
message Other {}
message Payment {
  string id = 1; google.protobuf.Timestamp time = 2; confluent.type.Decimal amount = 3;
  float risk = 4; Country country = 5; optional int32 label = 6;
}"""
COUNTRY = 'syntax = "proto3"; enum Country { FR = 0; DE = 1; NL = 2; XX = 3; }'


def as_avro(event):
    return event | {"time": event["time"] * 1000, "amount": Decimal(str(event["amount"]))}


def messages(kind, registry, topic):
    if kind == "AVRO":
        return list(map(registry.serializer(kind, AVRO, topic), map(as_avro, EVENTS)))
    if kind == "JSON":
        return list(map(registry.serializer(kind, {"type": "object", "title": "Payment"}, topic), EVENTS))
    payment = message_class(PROTOBUF, "Payment", {"country.proto": COUNTRY})

    def message(event):
        amount = decimal_to_protobuf(Decimal(str(event["amount"])), 2)
        typed = {"time": {"seconds": event["time"]}, "amount": {"value": amount.value, "scale": amount.scale}}
        return payment(**event | typed)

    return list(map(registry.serializer(kind, payment, topic), map(message, EVENTS)))


@contextmanager
def running(config, folder):
    """The daemon's loop, on a thread."""
    started, loops = threading.Event(), []

    def run():
        with closing(KafkaTransport(config)) as transport, open_engine(config, folder) as stored:
            loops.append(Loop(stored, transport))
            started.set()
            loops[0].run()

    with ThreadPoolExecutor(1) as executor:
        ended = executor.submit(run)
        assert started.wait(60), ended.result(0)
        try:
            yield loops[0]
        finally:
            loops[0].stop()
            ended.result()


def has_sent(broker, kafka, count):
    return lambda: broker.end(kafka["predictions"], 0) >= count


def test_the_same_events_give_equal_predictions_in_every_format(broker, registry, client, tmp_path):
    kinds = (None, "AVRO", "PROTOBUF", "JSON")
    sections = {kind: broker.kafka_section(client=client) for kind in kinds}
    written = {kind: messages(kind, registry, str(kind)) if kind else EVENTS for kind in kinds}

    def predict(kind):
        kafka = sections[kind]
        broker.write(kafka["events"], written[kind])
        with running(config_for(registry, kafka=kafka, costs=COSTS), tmp_path / str(kind)):
            eventually(has_sent(broker, kafka, len(EVENTS)))
        return broker.read(kafka["predictions"])

    with ThreadPoolExecutor(len(kinds)) as executor:  # Most of the time is spent waiting for Kafka.
        predictions = dict(zip(kinds, executor.map(predict, kinds), strict=True))
    assert any(prediction["flag"] and prediction["reasons"] for prediction in predictions[None])
    assert predictions["AVRO"] == predictions["PROTOBUF"] == predictions["JSON"] == predictions[None]


def test_an_outage_makes_it_unready_and_a_stop_meanwhile_loses_nothing(broker, registry, client, tmp_path):
    kafka = broker.kafka_section(client=client)
    config = config_for(registry, kafka=kafka, costs=COSTS)
    old, new = registry.add(AVRO), registry.add(AVRO | {"doc": "new"})
    payloads = [avro(AVRO, as_avro(event)) for event in EVENTS[:4]]
    with running(config, tmp_path) as loop:
        broker.write(kafka["events"], [old + payloads[0]])
        eventually(has_sent(broker, kafka, 1))
        registry.failure = 503, ""
        broker.write(kafka["events"], [old + payloads[1]])
        eventually(has_sent(broker, kafka, 2))  # Its schema is known.
        broker.write(kafka["events"], [new + payloads[2], old + payloads[3]])
        eventually(lambda: loop.vitals.obstacle == "the schema registry is away")
        assert loop.vitals.alive()
    with running(config, tmp_path) as loop:
        eventually(lambda: loop.vitals.obstacle == "the schema registry is away")
        registry.failure = None
        eventually(has_sent(broker, kafka, 4))
        eventually(loop.vitals.ready)
    assert [prediction["id"] for prediction in broker.read(kafka["predictions"])] == ["p0", "p1", "p2", "p3"]
    assert broker.end(kafka["dead_letters"], 0) == 0


def test_odd_frames_and_binary_keys_do_not_hold_up_the_stream(broker, registry, client, tmp_path):
    kafka = broker.kafka_section(client=client)
    registry.failures = {"/schemas/guids": (404, ""), "/schemas/ids/7": (500, "")}
    registry.add("string", subject="another-value")
    frame = registry.add(AVRO, subject=f":.eu:{kafka['events']}-value")
    good = frame + avro(AVRO, as_avro(EVENTS[0]))
    values = [b"\1" + bytes(30), b"\0\0\0\0\7", b"\0\xff\0\0\0", good, good]
    keys = [(2**24 + number).to_bytes(8) for number in range(len(values))]
    producer = broker.producer()
    for key, value in zip(keys, values, strict=True):
        producer.produce(kafka["events"], value, key)
    assert producer.flush(60) == 0
    with running(config_for(registry, kafka=kafka, costs=COSTS, event={"id": "@key"}), tmp_path):
        eventually(has_sent(broker, kafka, 2))
    assert [prediction["id"] for prediction in broker.read(kafka["predictions"])] == [
        k.hex() for k in keys[3:]
    ]
    assert [letter["reason"] for letter in broker.read(kafka["dead_letters"])] == ["unknown_schema"] * 3


def test_a_registry_that_denies_every_schema_stops_it_and_nothing_is_lost(broker, registry, client, tmp_path):
    kafka = broker.kafka_section(client=client)
    config = config_for(registry, kafka=kafka, costs=COSTS)
    broker.write(kafka["events"], messages("AVRO", registry, kafka["events"]))
    registry.failures["/schemas"] = 404, {"error_code": 40403}
    with (
        closing(KafkaTransport(config)) as transport,
        open_engine(config, tmp_path) as stored,
        pytest.raises(TransportError, match="the rights of its user"),
    ):
        Loop(stored, transport).run()
    registry.failures.clear()
    with running(config, tmp_path):
        eventually(has_sent(broker, kafka, len(EVENTS)))
    assert broker.end(kafka["dead_letters"], 0) == 0


def test_check_refuses_a_label_without_presence(broker, registry, tmp_path, capsys):
    kafka = broker.kafka_section(client="confluent")
    schema = 'syntax = "proto3"; message Payment { bool label = 1; }'
    registry.add(schema, "PROTOBUF", subject=f"{kafka['events']}-value")
    config = write_config(tmp_path, kafka=kafka, input={"schema_registry": registry.url})
    assert main(["check", str(config)]) == 1
    assert "declare it `optional`" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("failure", "status", "said"),
    [(None, 0, "-value: Avro"), ((401, ""), 1, "refused access"), ((503, ""), 1, "answers HTTP 503")],
)
def test_check_tries_the_registry(broker, registry, tmp_path, capsys, failure, status, said):
    kafka = broker.kafka_section(client="confluent")
    registry.add(AVRO, subject=f"{kafka['events']}-value")
    registry.failure = failure
    config = write_config(tmp_path, kafka=kafka, input={"schema_registry": registry.url})
    assert main(["check", str(config)]) == status
    assert said in "".join(capsys.readouterr())
