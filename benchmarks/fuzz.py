"""Fuzz our own parsers with atheris (pip install atheris). Any failure but the stated one is a fault.

python benchmarks/fuzz.py TARGET [libFuzzer options, such as -max_total_time=60]

The decoder turns an exception into a dead letter, so the reason `internal_error` counts as a failure here.
"""

import json
import math
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris
import msgspec

with atheris.instrument_imports(include=["streamcost"]):
    from streamcost.config import parse_config
    from streamcost.config.duration import Duration
    from streamcost.config.numbers import parse_number
    from streamcost.errors import ConfigError, InputError
    from streamcost.events.decoder import Decoder
    from streamcost.events.parse import BadRecord
    from streamcost.events.records import Record
    from streamcost.events.times import read_time
    from streamcost.events.values import read_number
    from streamcost.files import open_records
    from streamcost.guess import draft_config
    from streamcost.masking.text import masked, masked_fragment
    from streamcost.schemas.avro import AvroReader
    from streamcost.schemas.protobuf import ProtobufReader
    from streamcost.serve.bodies import Refusal, answer_body

from streamcost.opening import open_engine  # The model is too slow to instrument.
from streamcost.state.packing import pack

CONFIG = parse_config("""
event = { text = ["note"], categories = ["zip"] }
costs = { false_negative = "amount * rate[currency]", false_positive = 5, tables.rate = { EUR = 1 } }
limits = { record_bytes = 1000, depth = 5, fields = 30 }
""")
DECODER = Decoder(CONFIG)
EVENT = (
    b'{"id":"a","time":"2026-01-05T10:00:00Z","amount":12.5,"currency":"EUR","zip":75001,'
    b'"note":"caf\\u00e9 ok","card":{"tags":["x",1e3,null]},"label":"yes"}'
)
TABLE = (
    b"Title\n\nid;time;amount;currency;note;label\n"
    b'a;13/04/2026 10:00;1.200,50 \x80;EUR;"x;\n""y""";0\nb;03/04/2026;(7);EUR;;1\nTotal;;5;;;\n'
)
WRAPPED = (
    b'{"schema":{"type":"struct","fields":[{"field":"time","name":"io.debezium.time.Date"},{"field":"amount",'
    b'"name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}}]},'
    b'"payload":{"id":7,"time":20000,"amount":"BOI=","currency":"EUR","pan":4111111111111111,"cvv":"123"}}'
)
AVRO = AvroReader(
    json.dumps(
        {
            "type": "record",
            "name": "Event",
            "fields": [
                {"name": "time", "type": {"type": "long", "logicalType": "timestamp-micros"}},
                {"name": "amount", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9}},
                {"name": "tags", "type": {"type": "map", "values": ["null", "float", "string", "Event"]}},
            ],
        }
    ),
    (),
    CONFIG.limits,
)
PROTOBUF = ProtobufReader(
    """syntax = "proto3"; import "google/protobuf/timestamp.proto"; import "google/protobuf/struct.proto";
    message Event { string id = 1; float amount = 2; google.protobuf.Timestamp time = 3;
                    map<string, Event> parts = 4;
                    repeated sint64 zip = 5; google.protobuf.Value note = 6; }""",
    {},
    CONFIG.limits,
)
FILES = [
    TABLE,
    b"id,amount,label\n1,2.5,no\n2,3,spam\n",
    EVENT + b"\n" + EVENT,
    b"[%s,\n%s]" % (EVENT, EVENT),
]


def text_of(data):
    return data.decode(errors="replace")


def formula(data):
    quoted = json.dumps(text_of(data), ensure_ascii=False)
    with suppress(ConfigError):
        config = parse_config(f"[costs]\nfalse_positive = 1\ntables.rate.EUR = 1\nfalse_negative = {quoted}")
        batch = Decoder(config).decode([Record("fuzz", 0, EVENT)])
        letter = batch.faults[0]
        assert (
            letter.reason != "internal_error" if letter else all(map(math.isfinite, batch.costs[0].ravel()))
        )


def duration(data):
    try:
        seconds = Duration.parse(text_of(data))
    except ValueError:
        return
    assert 0 <= seconds < math.inf


def number(data):
    plain, written = read_number(text_of(data)), parse_number(text_of(data))
    assert plain is None or not math.isinf(plain)
    assert written is None or all(map(math.isfinite, written.values.values()))
    if plain is not None and written and not math.isnan(plain):
        assert float(written.values["."]) == plain


def time(data):
    for time_format in (None, "%d/%m/%Y"):
        try:
            seconds = read_time(text_of(data), time_format)
        except ValueError as error:
            assert "event.time_format" in str(error) or "input.time_zones" in str(error)  # noqa: PT017
        else:
            assert seconds is None or math.isfinite(seconds)


def decode(records):
    batch = DECODER.decode(records)
    assert len(batch) == len(records)
    assert (batch.usable | batch.faults.astype(bool)).all()
    assert all(map(math.isfinite, batch.features.numbers.values))
    for letter in filter(None, batch.faults):
        assert letter.reason != "internal_error"
        json.dumps([letter.detail, letter.record], ensure_ascii=False).encode()
    return batch


def record(data):
    decode([Record("fuzz", 0, data)])


def scored(data):
    """Through the engine too, which goes on learning, and its outputs' encoding."""
    with STORED.changing() as engine:
        outputs = engine.process(decode([Record("fuzz", engine.next_count, data)]))
    pack(outputs.predictions)
    json.loads(msgspec.json.encode(outputs.predictions))
    assert all(0 <= prediction.probability <= 1 for prediction in outputs.predictions)


def avro(data):
    with suppress(BadRecord):
        record(AVRO.to_json(data))


def protobuf(data):
    with suppress(BadRecord):
        record(PROTOBUF.to_json(data))


def body(data):
    with suppress(Refusal):
        answer_body(data, lambda items: [record(item) for item in items])


def masking(data):
    """No text around a card's number or an address keeps it from being masked."""
    before, _, after = text_of(data).partition("|")
    for secret in ("5555555555554444", "ann.smith@example.org"):
        text = f"{before}, then {secret} and, {after}"
        assert secret in before + after or secret not in masked(text) + masked_fragment(text)


def file(data):
    SCRATCH.write_bytes(data)
    with suppress(InputError), open_records(SCRATCH, CONFIG) as records:
        for batch in records.batches():
            decode(batch)


def init(data):
    SCRATCH.write_bytes(data)
    with suppress(InputError):
        parse_config(draft_config(SCRATCH).text)


SEEDS = {
    formula: [b"max(amount / 100 * rate[currency], -`zip`) + 1e3"],
    duration: [b"1h30m", b"2.5d 250ms"],
    number: [b"-1.5e3", "(1.234,50 €)".encode(), b"USD 1,234.5-", b"12 %", b"N/A"],
    time: [b"2026-01-05T10:00:00.5+01:00", b"Mon, 5th Jan 2026 10:05 pm EST", b"13/04/26", b"1767225600000"],
    record: [EVENT, WRAPPED],
    scored: [EVENT, WRAPPED, EVENT.replace(b'"a"', b"8").replace(b"yes", b"no")],
    avro: [b"\x80\x89\x7a\x04\x04\xe2\x02\x02a\x04\x04ok\x00"],
    protobuf: [b"\0\n\1a\x15\0\0HA\x1a\2\x08\5\x22\7\n\1k\x12\2\x28\3\x32\3\x1a\1x"],
    body: [b"[%s, %s]" % (EVENT, b'{"amount": NaN}'), EVENT],
    masking: [b'{"cvv": 123, "iban": "DE89 3704 0044 0532 0130 00|4111-1111-1111-1111 a@b.cd'],
    file: FILES,
    init: FILES,
}

if __name__ == "__main__":
    targets = {target.__name__: target for target in SEEDS}
    if len(sys.argv) < 2 or sys.argv[1] not in targets:
        sys.exit(f"{__doc__}\nTARGET is one of: {', '.join(targets)}")
    target = targets[sys.argv[1]]
    with tempfile.TemporaryDirectory() as folder, open_engine(CONFIG, None) as STORED:
        SCRATCH, corpus = Path(folder, "input"), Path(folder, "corpus")
        corpus.mkdir()
        for index, seed in enumerate(SEEDS[target]):
            (corpus / str(index)).write_bytes(seed)
        atheris.Setup([sys.argv[0], str(corpus), "-timeout=5", *sys.argv[2:]], target)
        atheris.Fuzz()
