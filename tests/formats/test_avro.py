import json
import tracemalloc
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamcost.config.settings import LimitSettings
from streamcost.events.parse import BadRecord
from streamcost.schemas.avro import AvroReader
from tests.support.schemas import avro, logical, record_of

MOMENT = datetime(2026, 1, 5, 9, 28, 1, 250_000, UTC)
AN_ID = UUID("12345678-1234-5678-1234-567812345678")
ENUM = {"type": "enum", "name": "Kind", "symbols": ["WEB", "SHOP"]}
CHAIN = record_of("Link", next=["null", "Link"])
HUGE = avro("long", 2**40)


def read(schema, payload, imports=(), **limits):
    reader = AvroReader(json.dumps(schema), map(json.dumps, imports), LimitSettings(**limits))
    return json.loads(reader.to_json(payload))


def array_of(items):
    return {"type": "array", "items": items}


@pytest.mark.parametrize(
    ("kind", "written", "expected"),
    [
        (logical("bytes", "decimal", precision=9, scale=2), Decimal("-134.09"), -134.09),
        (logical("fixed", "decimal", name="D", size=8, precision=9, scale=2), Decimal("0.07"), 0.07),
        (logical("bytes", "decimal", precision=30), Decimal(10**25 + 1), 10**25 + 1),
        (logical("bytes", "big-decimal"), avro("bytes", b"\x34\x61") + avro("int", 2), 134.09),
        (
            record_of("io.debezium.data.VariableScaleDecimal", scale="int", value="bytes"),
            {"scale": 2, "value": b"\x34\x61"},
            134.09,
        ),
        (logical("long", "timestamp-millis"), MOMENT, "2026-01-05T09:28:01.250000Z"),
        (["null", logical("long", "timestamp-micros")], MOMENT, "2026-01-05T09:28:01.250000Z"),
        (logical("long", "timestamp-nanos"), 1_000_001_999, "1970-01-01T00:00:01.000001Z"),
        (logical("long", "local-timestamp-millis"), -1_000, "1969-12-31T23:59:59Z"),
        (logical("long", "timestamp-millis"), 2**63 - 1, 2**63 - 1),
        (logical("int", "date"), date(2026, 1, 5), "2026-01-05"),
        (logical("int", "time-millis"), time(9, 28), "09:28:00"),
        (logical("string", "uuid"), AN_ID, str(AN_ID)),
        (logical("fixed", "uuid", name="U", size=16), AN_ID.bytes, str(AN_ID)),
        (logical("long", "made-up"), 7, 7),
        (logical("bytes", "decimal", precision=38, scale=9), Decimal(10**18 + 1), 10**18 + 1),
        ("float", 12.34, 12.34),
        ("float", 5, 5.0),
        ("float", float("inf"), None),
        (["null", "float"], 1e-7, 1e-7),
        (["null", "float"], None, None),
        ("double", float("nan"), None),
        ("long", 2**63 - 1, 2**63 - 1),
        ("bytes", b"\xff\x00", "ff00"),
        (ENUM, "SHOP", "SHOP"),
        (["null", "long", "string"], None, None),
        (["null", "long", record_of("Card", bin="string")], {"bin": "4000"}, {"bin": "4000"}),
        ({"type": "map", "values": array_of("float")}, {"a": [0.1]}, {"a": [0.1]}),
        (array_of("null"), [None] * 3, [None] * 3),
        (CHAIN, {"next": {"next": None}}, {"next": {"next": None}}),
    ],
)
def test_a_value_comes_out_as_in_json(kind, written, expected):
    schema = record_of(field=kind, after="string")
    got = read(schema, avro(schema, {"field": written, "after": "x"}))
    assert got == {"field": expected, "after": "x"}
    assert type(got["field"]) is type(expected)


def test_a_named_type_is_found_in_its_namespace_and_in_references():
    money = record_of("Money", cents="long", kind=ENUM) | {"namespace": "bank"}
    schema = record_of(paid="Money", fee="bank.Money", kind="Kind") | {"namespace": "bank"}
    paid = {"cents": 1, "kind": "SHOP"}
    assert read(schema, b"\2\2\2\2\0", [money]) == {"paid": paid, "fee": paid, "kind": "WEB"}
    assert read(["bank.Money", "string"], b"\0\2\2", [money]) == paid


def test_an_invalid_default_does_not_matter():
    schema = record_of() | {"fields": [{"name": "default", "type": "string", "default": None}]}
    assert read(schema, b"\2a") == {"default": "a"}


def doubling(levels):
    """Takes no bytes, and has 2 ** levels records in it."""
    return record_of(f"R{levels}", a=doubling(levels - 1), b=f"R{levels - 1}") if levels else record_of("R0")


@pytest.mark.parametrize(
    ("kind", "payload", "reason"),
    [
        (array_of("null"), HUGE, "too_large"),
        (array_of(record_of("Empty")), HUGE, "too_large"),
        (array_of(record_of("Nulls", a="null")), HUGE, "too_large"),
        (array_of({"type": "fixed", "name": "Nothing", "size": 0}), HUGE, "too_large"),
        (array_of("null"), avro("long", 5_000) * 1_000, "too_large"),
        (array_of(record_of("Wordy", **{"n" * 9_000: "boolean"})), HUGE + bytes(10_000), "too_large"),
        (array_of(ENUM | {"symbols": ["S" * 9_000]}), HUGE + bytes(10_000), "too_large"),
        (doubling(40), b"", "too_large"),
        (array_of("long"), HUGE + b"\0\0", "bad_avro"),
        ({"type": "map", "values": "null"}, HUGE, "bad_avro"),
        ("string", HUGE + b"abc", "bad_avro"),
        ("string", b"\2\xff", "bad_encoding"),
        ("long", b"\2\2", "bad_avro"),
        (ENUM, b"\1", "bad_avro"),
        (["null", "long"], b"\x08", "bad_avro"),
        (logical("bytes", "decimal", precision=9, scale=2), avro("bytes", b"\1" * 9_000), "bad_avro"),
        (CHAIN, b"\2" * 500_000, "too_deep"),
        (record_of("Endless", inner="Endless"), b"", "too_deep"),
        ("Unheard", b"", "bad_schema"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_in_little_memory(kind, payload, reason):
    tracemalloc.start()
    try:
        with pytest.raises(BadRecord) as refusal:
            read(record_of(field=kind), payload)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()
    assert refusal.value.reason == reason


def test_a_record_may_be_as_deep_as_the_limit_allows():
    assert read(CHAIN, b"\2" * 199 + b"\0", depth=200)


EVERYTHING = record_of(
    a=["null", ENUM, CHAIN, logical("bytes", "big-decimal"), logical("long", "time-micros")],
    b={"type": "map", "values": [logical("int", "date"), "float", array_of("null")]},
)
READER = AvroReader(json.dumps(EVERYTHING), (), LimitSettings())


@settings(max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(b"\0\1\2\3\4\6\x08\x7f\xff"), max_size=30).map(bytes))
def test_any_bytes_give_json_or_a_dead_letter(payload):
    try:
        assert json.loads(READER.to_json(payload)).keys() == {"a", "b"}
    except BadRecord:
        return
