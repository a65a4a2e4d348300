import json
import os
from base64 import b64decode

import msgspec
import pytest

from streamcost.cli import main
from streamcost.config import parse_config
from streamcost.engine import Outputs
from streamcost.events.dead_letters import MOST_BYTES
from tests.support.daemon import write_config
from tests.support.schemas import avro, config_for, decoded, kafka_records, record_of
from tests.support.transport import flush, opened, take

EVENT = record_of(id="string", email="string", amount="string")
UNUSABLE = avro(EVENT, {"id": "a", "email": "ann@example.com", "amount": "much"})
COSTS = {"false_negative": "amount"}


def test_a_letter_shows_the_record_as_json_and_keeps_its_bytes(registry):
    value = registry.add(EVENT) + UNUSABLE
    (letter,) = decoded(config_for(registry, costs=COSTS), kafka_records([value])).faults
    assert (letter.reason, json.loads(letter.record)["amount"]) == ("bad_cost", "much")
    assert b64decode(json.loads(msgspec.json.encode(letter))["original"]) == value


def test_with_private_fields_no_letter_has_the_bytes(registry):
    frame, config = registry.add(EVENT), config_for(registry, costs=COSTS, event={"private": ["email"]})
    records = kafka_records([frame + UNUSABLE, frame + UNUSABLE[:-1]], key=b"ann", headers=[("to", b"ann")])
    for letter in decoded(config, records).faults:
        assert json.loads(msgspec.json.encode(letter)).keys() == {"reason", "detail", "source", "record"}
        assert "ann@" not in str(letter)


@pytest.mark.parametrize(("size", "is_kept"), [(600_000, True), (800_000, False)])
def test_the_bytes_are_whole_or_absent(size, is_kept):
    (letter,) = decoded(parse_config(""), kafka_records([value := b"\2" * size])).faults
    assert letter.original == (value if is_kept else None)
    assert len(msgspec.json.encode(letter)) <= MOST_BYTES


def pass_on_letters(link, count):
    batch = take(link, count)
    link.send(Outputs(dead_letters=list(filter(None, batch.faults))))
    flush(link)
    return batch


def test_a_letter_that_its_topic_refuses_goes_without_the_bytes(broker, client):
    small = broker.topic("dead", config={"max.message.bytes": "150000"})
    kafka = broker.kafka_section(client=client, dead_letters=small)
    broker.write(kafka["events"], [b"{", b"{" + os.urandom(200_000), b"{{"])
    with opened(kafka) as link:
        pass_on_letters(link, 3)
    kept = {letter["source"][-1]: "original" in letter for letter in broker.read(small)}
    assert kept == {"0": True, "1": False, "2": True}


def test_resend_sends_each_record_once_as_it_came(broker, client, registry, tmp_path, capsys):
    kafka = broker.kafka_section(client=client)
    config = str(write_config(tmp_path, kafka=kafka))
    value = registry.add(EVENT) + avro(EVENT, {"id": "a", "email": "", "amount": "5"})
    producer = broker.producer()
    producer.produce(
        kafka["events"], value, b"\xffkey", headers=[("trace", b"1")], timestamp=1_767_225_600_123
    )
    producer.produce(kafka["events"], b"{")
    producer.flush()

    with opened(kafka) as link:  # Without the registry, so the record fails twice.
        pass_on_letters(link, 2)
        assert main(["resend", config, "--reason", "not_json"]) == 0
        pass_on_letters(link, 1)
    assert main(["resend", config, "--dry-run"]) == 0
    assert main(["resend", config, "--since", "2999-01-01"]) == 0
    assert main(["resend", config, "--reason", "not_json"]) == 0
    said = [line.removesuffix(f" to {kafka['events']}") for line in capsys.readouterr().out.splitlines()]
    assert said == ["sent 1", "would send 2", "sent 0", "sent 1"]

    first, _, _, last = broker.messages(kafka["events"])
    assert (last.value(), last.key(), last.timestamp()) == (value, b"\xffkey", first.timestamp())
    assert last.headers() == [("trace", b"1"), ("streamcost-resent", f"{kafka['events']}[0]@0".encode())]
    with opened(kafka, {f"{kafka['events']}[0]": 3}, input={"schema_registry": registry.url}) as link:
        assert take(link, 1).ids.tolist() == ["a"]
